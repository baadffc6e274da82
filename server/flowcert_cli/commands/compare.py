"""`flowcert compare`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert_cli.arguments import JsonOption, ModelArgument, PropertyArgument
from flowcert_cli.terminal import run


def command(
    certifiers: Annotated[
        list[str], typer.Argument(metavar="CERTIFIER...", help=".cf files or bundled names.")
    ],
    model: ModelArgument,
    property: PropertyArgument,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it as .png, .svg or .pdf.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run several certifiers side by side on one problem.

    Each makes a single pass. The plot shows the width by layer and the output bounds.
    """
    run(lambda bar: flowcert.compare(certifiers, model, property, plot=plot, progress=bar), as_json)
