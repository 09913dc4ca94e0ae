"""Options that several commands take."""

from typing import Annotated

import typer

StageName = Annotated[str, typer.Option("--stage", metavar="NAME", help="The stage to act on.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
