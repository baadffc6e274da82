"""`flowcert compete`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert_cli.arguments import operands, without_certifier
from flowcert_language.errors import InputError


def command(
    given: Annotated[list[str], operands("[CERTIFIER] MODEL PROPERTY")],
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="The result file to write.")],
    timeout: Annotated[float, typer.Argument(metavar="SECONDS", help="The time limit.")],
) -> None:
    """Decide a property, and write VNN-COMP's result file.

    The file starts with sat, unsat, unknown or timeout, and a witness follows sat. The exit status
    is 0 for all four.
    """
    certifier, (model, property) = without_certifier(given, "MODEL PROPERTY")
    if not timeout > 0:
        raise InputError(f"SECONDS is {timeout:g}. Give a number above 0.")
    flowcert.compete(model, property, result, timeout, certifier=certifier)
    print(result.read_text().split()[0])
