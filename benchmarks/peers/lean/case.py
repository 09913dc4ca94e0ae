"""Posts a form to Web-to-Case."""

import os

import urllib3

from lean.worker import worker

_URL = os.environ["RECEIVER_URL"] + "/servlet/servlet.WebToCase"
_pool = urllib3.PoolManager()


@worker
def handler(job):
    form = job["case_form"] | {"orgid": os.environ["ORG_ID"]}
    _pool.request("POST", _URL, fields=form, encode_multipart=False)
