import argparse

from onceward_ops.standins.server import StandIns

parser = argparse.ArgumentParser(description="Serve the stand-in receivers on loopback.")
parser.add_argument("--port", type=int, required=True)
StandIns(parser.parse_args().port).start().join()
