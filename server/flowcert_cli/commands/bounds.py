"""`flowcert bounds`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert_cli import data_options
from flowcert_cli.arguments import (
    JsonOption,
    OptimiseOption,
    SetOption,
    operands,
    without_certifier,
)
from flowcert_cli.terminal import run


def command(
    given: Annotated[list[str], operands("[CERTIFIER] MODEL [PROPERTY]")],
    layers: Annotated[
        bool,
        typer.Option("--layers", help="Show each layer, and which rules lose the margin."),
    ] = False,
    neuron: Annotated[
        str | None,
        typer.Option(metavar="LAYER:INDEX", help="Show one neuron's range, fields and lines."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw that neuron as .png, .svg or .pdf.")
    ] = None,
    dump: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Write every layer's fields as arrays.")
    ] = None,
    domain: data_options.DomainOption = None,
    where: data_options.WhereOption = None,
    post: data_options.PostOption = None,
    names: data_options.NamesOption = None,
    label_column: data_options.LabelColumnOption = None,
    head: data_options.HeadOption = None,
    optimise: OptimiseOption = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bound a model's outputs, in one pass of a certifier.

    A certifier that is not proved runs too, and its bounds are marked as not guaranteed.
    """
    certifier, files = without_certifier(given, "MODEL [PROPERTY]")
    run(
        lambda _: flowcert.bounds(
            *files,
            certifier=certifier,
            set=settings or (),
            domain=domain,
            where=where or (),
            post=post or (),
            names=names,
            label_column=label_column,
            head=head,
            layers=layers,
            neuron=neuron,
            plot=plot,
            dump=dump,
            optimise=optimise or 0,
        ),
        as_json,
    )
