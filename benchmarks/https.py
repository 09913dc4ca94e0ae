"""An HTTPS receiver that answers after 250 ms, and that everything on a rig trusts."""

import json
import ssl
import sys
from typing import NamedTuple
from urllib.request import urlopen

import trustme

from benchmarks.rig import PEERS, check
from onceward_ops.local import environment
from onceward_ops.local.servers import Server, free_ports, listening

LATENCY = 0.25


class Result(NamedTuple):
    per_second: float
    # For each message.
    cpu_ms: float
    connections: float


class HttpsReceiver:
    def __init__(self, rig):
        (port,), authority = free_ports(1), trustme.CA()
        self.url = f"https://127.0.0.1:{port}/"
        self._tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        certificate = rig.folder / "receiver.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        command = [sys.executable, PEERS / "https_receiver.py", port, certificate, LATENCY]
        server = Server(rig.folder, "receiver")
        server.start([str(part) for part in command], port, environment.isolated())
        rig.callback(server.stop)
        server.wait_until(lambda: listening(port))

        # Each side trusts this one authority, so none pays for loading the public ones.
        trusted = rig.code / "certifi/cacert.pem"
        authority.cert_pem.write_to_path(trusted)
        rig.variables |= {"WEBHOOK_URL": self.url, "WEBHOOK_AUTHORITY": str(trusted)}
        rig.settings["messages"]["channels"]["default"] |= {"url": self.url, "signing_secret": None}
        self._seen = []

    def count(self):
        with urlopen(self.url, context=self._tls) as reply:
            self._seen.extend(json.load(reply))
        return len(self._seen)

    def result(self, ids, cpu_seconds):
        """From its own record since the last result, which must hold each of these ids once."""
        size, seen, self._seen = self.count(), self._seen, []
        check(sorted(each["id"] for each in seen) == list(ids), f"{size} of {len(ids)} arrived")
        seconds = max(each["at"] for each in seen) - min(each["at"] for each in seen) + LATENCY
        connections = sum(each["connected"] for each in seen)
        return Result(size / seconds, cpu_seconds / size * 1000, connections / size)
