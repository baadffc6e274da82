"""`flowcert bounds`"""

from typing import Annotated

import typer

import flowcert
from flowcert_cli.arguments import (
    JsonOption,
    OptimiseOption,
    SetOption,
    operands,
    without_certifier,
)
from flowcert_cli.terminal import run


def command(
    given: Annotated[list[str], operands("[CERTIFIER] MODEL PROPERTY")],
    layers: Annotated[
        bool,
        typer.Option("--layers", help="Show each layer's mean width, unstable neurons and time."),
    ] = False,
    optimise: OptimiseOption = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bound a model's outputs, in one pass of a certifier.

    A certifier that is not proved runs too, and its bounds are marked as not guaranteed.
    """
    certifier, (model, property) = without_certifier(given, "MODEL PROPERTY")
    run(
        lambda _: flowcert.bounds(
            model,
            property,
            certifier=certifier,
            set=settings or (),
            layers=layers,
            optimise=optimise or 0,
        ),
        as_json,
    )
