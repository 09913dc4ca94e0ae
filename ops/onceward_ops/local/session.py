"""A boto3 session that reaches the emulator and nothing else, whatever the user's profile says."""

import os
from typing import Any

import boto3
import botocore.session
from botocore.config import Config

from onceward_infra.names import LOCAL_REGION
from onceward_ops.local.environment import DUMMY_KEY


class _Confined(botocore.session.Session):
    def __init__(self, endpoint_url: str) -> None:
        super().__init__(
            session_vars={
                "profile": (None, None, None, None),
                "config_file": (None, None, os.devnull, None),
                "credentials_file": (None, None, os.devnull, None),
            }
        )
        self._endpoint_url = endpoint_url

    def create_client(self, *args: Any, **options: Any) -> Any:
        options["endpoint_url"] = options.get("endpoint_url") or self._endpoint_url
        options["config"] = (options.get("config") or Config()).merge(Config(proxies={}))
        return super().create_client(*args, **options)


def emulator_session(endpoint_url: str) -> boto3.Session:
    return boto3.Session(
        aws_access_key_id=DUMMY_KEY,
        aws_secret_access_key=DUMMY_KEY,
        region_name=LOCAL_REGION,
        botocore_session=_Confined(endpoint_url),
    )
