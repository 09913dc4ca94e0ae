import hmac
import json
import os

from onceward import Evidence, Job, Payload, callback_url, post_json


class Fax(Payload):
    fax_id: int


class FaxJob(Job[Fax]):
    name = "fax"
    key_fields = ("fax_id",)
    variables = ("FAX_URL",)
    secrets = ("fax/signing-key",)
    takes_evidence = True

    def perform(self, attempt):
        report = {"report_to": callback_url(self.runtime, attempt), "reference": attempt.tag}
        return post_json(attempt, os.environ["FAX_URL"], {"id": attempt.payload.fax_id, **report})

    def read_callback(self, callback):
        key = self.read_secrets()["fax/signing-key"].encode()
        expected = hmac.new(key, callback.body, "sha256").hexdigest()
        if not hmac.compare_digest(expected, callback.headers.get("x-signature", "")):
            return None
        report = json.loads(callback.body)
        return [Evidence(report["reference"], "delivered" if report["ok"] else "undelivered")]
