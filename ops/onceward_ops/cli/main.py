"""The root command. A command's module imports anything slow inside its function."""

import sys

import typer

from onceward.core.errors import OncewardError
from onceward_ops.cli import cdk, demo, init, invoke, local

app = typer.Typer(
    help="Background jobs on AWS Lambda that take effect once and are never lost.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Rich would double the time that --help takes.
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(init.init)
app.command(context_settings=cdk.PASS_THROUGH, add_help_option=False)(cdk.cdk)
app.add_typer(local.app, name="local")
app.command()(invoke.invoke)


def main() -> None:
    try:
        app(prog_name="onceward")
    except OncewardError as error:
        sys.exit(f"onceward: {error}")
