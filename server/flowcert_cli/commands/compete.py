"""`flowcert compete`"""

from pathlib import Path
from typing import Annotated

import typer

from flowcert_cli.arguments import CertifierArgument, ModelArgument, PropertyArgument
from flowcert_cli.places import placing_faults
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting, write_atomically

INPUT_SUFFIXES = (".cf", ".onnx", ".data", ".vnnlib", ".gz")


def command(
    certifier: CertifierArgument,
    model: ModelArgument,
    property: PropertyArgument,
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="The result file to write.")],
    timeout: Annotated[float, typer.Argument(metavar="SECONDS", help="The time limit.")],
) -> None:
    """Decide a property, and write VNN-COMP's result file.

    The file starts with sat, unsat, unknown or timeout, and a witness follows sat. The exit status
    is 0 for all four.
    """
    from flowcert_engine.batch.competition import result_text
    from flowcert_engine.search.decide import certify

    if not timeout > 0:
        raise InputError(f"SECONDS is {timeout:g}. Give a number above 0.")
    if result.suffix.lower() in INPUT_SUFFIXES and result.is_file():
        raise InputError(
            f"RESULT is {result}, which looks like an input. Check the order of the arguments."
        )
    refuse_overwriting(result, [Path(certifier), model, property])
    # An earlier instance's answer must not outlive an error or a kill in this one.
    write_atomically(result, b"unknown\n")
    with placing_faults(certifier):
        text = result_text(certify(certifier, model, property, timeout=timeout))
    write_atomically(result, text.encode())
    print(text.split()[0])
