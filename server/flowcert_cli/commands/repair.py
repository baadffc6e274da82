"""`flowcert repair`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert.defaults import REPAIR_SECONDS
from flowcert_cli.arguments import JsonOption, ModelArgument, SetOption
from flowcert_cli.data_options import HeadOption, LabelColumnOption, WhereOption
from flowcert_cli.terminal import run
from flowcert_language.library import DEFAULT_CERTIFIER


def command(
    model: ModelArgument,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the new model.")],
    property: Annotated[
        Path | None, typer.Argument(metavar="[PROPERTY]", help="A VNN-LIB file, or else --post.")
    ] = None,
    keep: Annotated[
        list[Path] | None,
        typer.Option(metavar="PROPERTY", help="Another property that must hold. Repeat for more."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows on which to keep behaviour, and their labels."),
    ] = None,
    domain: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A table: its ranges are the region, and its rows the --data. Beside a PROPERTY, "
            "a table or a property on whose inputs to keep behaviour.",
        ),
    ] = None,
    where: WhereOption = None,
    post: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help='What must hold, as in "class = benign".'),
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="A,B", help="A name for each input, or a file of them.")
    ] = None,
    label_column: LabelColumnOption = None,
    head: HeadOption = None,
    certifier: Annotated[
        str, typer.Option("--certifier", metavar="CERTIFIER", help="What proves the repair.")
    ] = DEFAULT_CERTIFIER,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Give up after this long.")
    ] = REPAIR_SECONDS,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the sampling.")] = 0,
    settings: SetOption = None,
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
            where=where or (),
            post=post or (),
            names=names,
            label_column=label_column,
            head=head,
            certifier=certifier,
            set=settings or (),
            timeout=timeout,
            seed=seed,
            progress=bar,
        ),
        as_json,
    )
