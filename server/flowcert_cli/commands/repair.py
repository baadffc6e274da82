"""`flowcert repair`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert.defaults import REPAIR_SECONDS
from flowcert_cli.arguments import JsonOption, ModelArgument, PropertyArgument
from flowcert_cli.terminal import run
from flowcert_language.library import DEFAULT_CERTIFIER


def command(
    model: ModelArgument,
    property: PropertyArgument,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the new model.")],
    keep: Annotated[
        list[Path] | None,
        typer.Option(metavar="PROPERTY", help="Another property that must hold. Repeat for more."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Inputs on which to keep behaviour: CSV, .npy or .npz."),
    ] = None,
    domain: Annotated[
        Path | None,
        typer.Option(
            metavar="PROPERTY",
            help="Keep behaviour on this property's inputs. Without it or --data, each input "
            "ranges from the least to the greatest bound in the properties.",
        ),
    ] = None,
    certifier: Annotated[
        str, typer.Option("--certifier", metavar="CERTIFIER", help="What proves the repair.")
    ] = DEFAULT_CERTIFIER,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Give up after this long.")
    ] = REPAIR_SECONDS,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the sampling.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Change a model's weights until a property holds.

    It takes dense ReLU models, and writes the output only once it is proved.
    """
    run(
        lambda bar: flowcert.repair(
            model,
            property,
            output,
            keep=keep or (),
            data=data,
            domain=domain,
            certifier=certifier,
            timeout=timeout,
            seed=seed,
            progress=bar,
        ),
        as_json,
    )
