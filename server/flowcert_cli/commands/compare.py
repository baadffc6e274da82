"""`flowcert compare`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert_cli import data_options
from flowcert_cli.arguments import JsonOption, OptimiseOption, SetOption, SinglePassOption, operands
from flowcert_cli.terminal import run
from flowcert_language.errors import InputError


def command(
    given: Annotated[list[str], operands("CERTIFIER... [MODEL PROPERTY]")],
    instances: data_options.InstancesOption = None,
    results: data_options.ResultsOption = None,
    scheduler: data_options.SchedulerOption = None,
    single_pass: SinglePassOption = False,
    optimise: OptimiseOption = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Cap the list's time limits.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each of a list's results.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it as .png, .svg or .pdf.")
    ] = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run several certifiers side by side.

    On one problem each makes a single pass, and the plot shows the width by layer and the output
    bounds. With --instances each runs the list, and the plot is a cactus plot.
    """
    if instances:
        if any(".onnx" in Path(each).suffixes for each in given):
            raise InputError("The list names the models. Give certifiers alone with --instances.")
        run(
            lambda bar: flowcert.compare_instances(
                given,
                instances,
                set=settings or (),
                results=results,
                csv=csv,
                plot=plot,
                scheduler=scheduler,
                single_pass=single_pass,
                optimise=optimise or 0,
                timeout=timeout,
                progress=bar,
            ),
            as_json,
        )
    of_list = {"results": results, "scheduler": scheduler, "timeout": timeout, "csv": csv}
    for name in (name for name, value in of_list.items() if value is not None):
        raise InputError(f"--{name} is for a list, and there is none. Add --instances FILE.")
    if len(given) < 3:
        raise InputError("Give CERTIFIER... MODEL PROPERTY, or CERTIFIER... --instances FILE.")
    *certifiers, model, property = given
    run(
        lambda bar: flowcert.compare(
            certifiers,
            model,
            property,
            set=settings or (),
            optimise=optimise or 0,
            plot=plot,
            progress=bar,
        ),
        as_json,
    )
