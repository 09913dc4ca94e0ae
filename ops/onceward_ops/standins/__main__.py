import argparse

from onceward_ops.standins.server import StandIns

parser = argparse.ArgumentParser(description="Serve the stand-in receivers on loopback.")
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--emulator-url", help="Where Twilio and SES send their reports.")
StandIns(**vars(parser.parse_args())).start().join()
