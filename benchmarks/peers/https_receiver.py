"""A webhook over HTTPS that keeps connections alive, and answers each POST after a delay.

A GET returns what it has seen since the last one.
"""

import json
import ssl
import sys
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

port, certificate, latency = int(sys.argv[1]), sys.argv[2], float(sys.argv[3])
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
context.load_cert_chain(certificate)
seen = deque()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def setup(self):
        self.request = context.wrap_socket(self.request, server_side=True)
        self.requests = 0
        super().setup()

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen.append({"id": message["id"], "at": time.time(), "connected": not self.requests})
        self.requests += 1
        time.sleep(latency)
        self._answer({})

    def do_GET(self):
        self._answer([seen.popleft() for _ in range(len(seen))])

    def _answer(self, document):
        body = json.dumps(document).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """It keeps its own record."""


class Server(ThreadingHTTPServer):
    request_queue_size = 512


Server(("127.0.0.1", port), Handler).serve_forever()
