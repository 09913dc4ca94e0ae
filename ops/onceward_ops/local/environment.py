"""The variables that keep every AWS client of a local stack on this machine."""

import os

from onceward_infra.names import LOCAL_REGION

DUMMY_KEY = "test"
# Nothing else of the user's is passed on: not their AWS profile, and no proxy.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


def aws(endpoint_url: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint_url,
        "AWS_ENDPOINT_URL_S3": endpoint_url,
        "AWS_REGION": LOCAL_REGION,
        "AWS_DEFAULT_REGION": LOCAL_REGION,
        "AWS_ACCESS_KEY_ID": DUMMY_KEY,
        "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
        "AWS_SESSION_TOKEN": "",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def confined(endpoint_url: str) -> dict[str, str]:
    """The same, and with the user's AWS files out of sight."""
    hidden = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    return {**aws(endpoint_url), **hidden}


def isolated() -> dict[str, str]:
    """The whole environment of a server, before its own variables."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}
