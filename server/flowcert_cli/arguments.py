"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from flowcert.arguments import starts_with_certifier
from flowcert_language.errors import InputError
from flowcert_language.library import DEFAULT_CERTIFIER

MEANINGS = {
    "CERTIFIER": f"A .cf file, or a bundled name. The default is {DEFAULT_CERTIFIER}.",
    "MODEL": "An ONNX model.",
    "PROPERTY": "A VNN-LIB property.",
}


def operands(usage: str) -> Any:
    """Several arguments as one list, since the first is optional. Help has each in `MEANINGS`."""
    return typer.Argument(metavar=usage)


def without_certifier(given: list[str], usage: str) -> tuple[str, list[str]]:
    """The certifier, and the arguments that `usage` names, those in brackets being optional."""
    names = usage.split()
    named = starts_with_certifier(given, len(names))
    certifier, rest = (given[0], given[1:]) if named else (DEFAULT_CERTIFIER, given)
    if not sum("[" not in name for name in names) <= len(rest) <= len(names):
        raise InputError(f"Give these arguments: [CERTIFIER] {usage}".rstrip())
    return certifier, rest


ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help=MEANINGS["MODEL"])]
PropertyArgument = Annotated[Path, typer.Argument(metavar="PROPERTY", help=MEANINGS["PROPERTY"])]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
OptimiseOption = Annotated[
    int | None,
    typer.Option(metavar="STEPS", help="Take so many steps on the free parameters of each bound."),
]
SinglePassOption = Annotated[
    bool, typer.Option("--single-pass", help="Run the certifier once: no attack, no splitting.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Change a certifier's constant. Repeat for more."
    ),
]
ReportOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE.html", help="Write one page: question, answer and evidence."),
]
