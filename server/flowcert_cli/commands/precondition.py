"""`flowcert precondition`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import flowcert
from flowcert.defaults import MARGIN, PRECONDITION_SECONDS
from flowcert_cli.arguments import JsonOption, ModelArgument, SetOption
from flowcert_cli.data_options import DomainOption, HeadOption, LabelColumnOption, WhereOption
from flowcert_cli.terminal import run
from flowcert_language.errors import InputError
from flowcert_language.library import DEFAULT_CERTIFIER


def command(
    model: ModelArgument,
    test_input: Annotated[
        str | None,
        typer.Option(
            "--input", metavar="1,2|FILE", help="The test input: numbers, CSV, .npy or .npz."
        ),
    ] = None,
    post: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help='A postcondition such as "5 < Y_0 < 7" or "class = benign". Repeat for more. '
            "The default is the safe side of --within, or else that the winning class still wins.",
        ),
    ] = None,
    within: Annotated[
        Path | None, typer.Option(metavar="PROPERTY", help="Keep to this property's box of inputs.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(metavar="E", help="Keep to within E of the test input.")
    ] = None,
    domain: DomainOption = None,
    where: WhereOption = None,
    label_column: LabelColumnOption = None,
    head: HeadOption = None,
    names: Annotated[
        str | None, typer.Option(metavar="A,B", help="A name for each input, or a file of them.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Work in fractions.")] = False,
    steps: Annotated[bool, typer.Option("--steps", help="Print the derivation first.")] = False,
    cover: Annotated[
        bool, typer.Option("--cover", help="Cover the box with regions. Ctrl-C stops and reports.")
    ] = False,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --cover: fit rules that admit this table's rows."),
    ] = None,
    rules: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="With --data: keep the best N rules.")
    ] = None,
    holdout: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --data: report the share admitted of other rows."),
    ] = None,
    certifier: Annotated[
        str | None,
        typer.Option(
            "--certifier",
            metavar="CERTIFIER",
            help=f"What decides boxes for --cover, in place of {DEFAULT_CERTIFIER}.",
        ),
    ] = None,
    widen: Annotated[
        str | None,
        typer.Option(metavar="CERTIFIER", help="Keep only the neuron signs that its proof needs."),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Decide the postcondition for the path in the box.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Stop with what is found by then.")
    ] = PRECONDITION_SECONDS,
    export: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Save it as .json, .vnnlib or .smt2. Repeat for more."),
    ] = None,
    margin: Annotated[
        float, typer.Option(metavar="E", min=0, help="How far a .vnnlib's rows are moved inward.")
    ] = MARGIN,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it as .png, .svg or .pdf.")
    ] = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Derive inputs on which a postcondition holds.

    It follows a test input's activation path, and substitutes back to linear rows on the inputs.
    """
    if cover + (widen is not None) + verify > 1:
        raise InputError("--cover, --widen and --verify are separate jobs. Choose one.")
    if verify and (export or plot):
        raise InputError("--verify gives a verdict, not a region. Leave out --export and --plot.")
    if widen and exact:
        raise InputError("--widen has no rows to give in fractions. Leave out --exact.")
    if not cover and (data or rules or holdout):
        raise InputError("--data, --rules and --holdout fit rules to a table. Add --cover.")
    if certifier is not None and (data or not cover):
        raise InputError("--certifier decides boxes for --cover without --data. Leave it out.")
    options: dict[str, Any] = {"input": test_input, "post": post or (), "within": within}
    options |= {"epsilon": epsilon, "names": names, "steps": steps, "timeout": timeout}
    options |= {"domain": domain, "where": where or (), "label_column": label_column, "head": head}
    if settings and not cover and widen is None:
        raise InputError("--set changes a certifier, and only --cover and --widen run one.")
    options |= {"set": settings} if settings else {}
    if verify:
        run(lambda bar: flowcert.verify_path(model, exact=exact, progress=bar, **options), as_json)
    options |= {"export": export or (), "plot": plot}
    if widen is not None:
        run(lambda bar: flowcert.widen(model, certifier=widen, progress=bar, **options), as_json)
    options |= {"exact": exact, "margin": margin}
    if cover:
        options |= {"data": data, "rules": rules, "holdout": holdout}
        options |= {"certifier": certifier or DEFAULT_CERTIFIER}
        run(lambda bar: flowcert.cover(model, progress=bar, **options), as_json)
    run(lambda bar: flowcert.precondition(model, progress=bar, **options), as_json)
