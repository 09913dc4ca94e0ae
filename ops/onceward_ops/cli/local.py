"""`onceward local`."""

import json
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from onceward_ops.cli.options import AsJson

app = typer.Typer(
    help="The whole stack on this computer, kept in $ONCEWARD_HOME (./.onceward).",
    no_args_is_help=True,
)


def _say(text: str) -> None:
    typer.echo(text, err=True)


@app.command()
def up(
    config: Annotated[
        Path | None, typer.Option(help="The settings file. By default ./onceward.toml, if any.")
    ] = None,
    schema: Annotated[
        Path | None, typer.Option(help="SQL to run in place of the default application tables.")
    ] = None,
) -> None:
    """Start MySQL, an AWS emulator and stand-in receivers, and run cdk deploy.

    Run it again to deploy changed code or settings; the data stays.
    """
    from onceward.settings import FILE
    from onceward_ops.local import stack
    from onceward_ops.local.settings import outside_receivers
    from onceward_ops.local.state import default_home

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So as to clean up.
    config = config or (FILE if FILE.exists() else None)
    started = stack.up(default_home(), stack.Options(config=config, schema=schema, progress=_say))
    for key, url in outside_receivers(started.stage.settings, started.state.standins_url).items():
        _say(f"No stand-in for {key}: jobs will really go to {url}")
    _say('Ready. For its addresses: eval "$(onceward local env)"')


@app.command()
def env(as_json: AsJson = False) -> None:
    """Print the stack's addresses and dummy credentials.

    Example: eval "$(onceward local env)"
    """
    from onceward_ops.local.stack import LocalStack
    from onceward_ops.local.state import State, default_home

    variables = LocalStack(State.find(default_home(), servers=("emulator",))).variables
    exports = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    typer.echo(json.dumps(variables, indent=2) if as_json else "\n".join(exports))


@app.command()
def down() -> None:
    """Stop what `up` started, and delete its data."""
    from onceward_ops.local import stack
    from onceward_ops.local.state import default_home

    _say("Stopped." if stack.down(default_home()) else f"No stack is up in {default_home()}.")
