"""`onceward cdk`."""

import os

import typer

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


def cdk(context: typer.Context) -> None:
    """Run the pinned AWS CDK, with no Node of your own.

    Example: onceward cdk deploy -c stage=prod
    """
    from onceward_ops.local.tools import path_with_cdk

    os.execvpe("cdk", ["cdk", *context.args], {**os.environ, "PATH": path_with_cdk()})  # noqa: S606, S607
