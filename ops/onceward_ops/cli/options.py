"""Options that several commands take."""

from typing import Annotated

import typer

StageName = Annotated[str, typer.Option("--stage", metavar="NAME", help="The stage to act on.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask for confirmation.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen; change nothing.")]
