"""`flowcert member`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert_cli.arguments import JsonOption
from flowcert_cli.terminal import run


def command(
    precondition: Annotated[
        Path, typer.Argument(metavar="PRECONDITION", help="A precondition exported as .json.")
    ],
    inputs: Annotated[
        str,
        typer.Option(
            "--input", metavar="1,2|FILE", help="Numbers, or a CSV, .npy or .npz of inputs."
        ),
    ],
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Refuse a precondition of another model."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Tell whether inputs meet an exported precondition.

    The exit status is 0 if all of them do, and 1 if any does not.
    """
    run(lambda _: flowcert.member(precondition, inputs, model=model), as_json)
