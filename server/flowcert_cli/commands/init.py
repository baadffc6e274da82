"""`flowcert init`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import flowcert


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the example.")],
) -> None:
    """Write a runnable example into a folder.

    It holds certifiers, models, properties and data. No file is overwritten.
    """
    certifier = flowcert.write_example(folder).name
    print(f"Wrote the example to {folder}. Try:\n")
    print(f"  cd {shlex.quote(str(folder))}")
    print(f"  flowcert check {certifier}")
    print(f"  flowcert certify {certifier} nets/digits.onnx specs/seven.vnnlib")
