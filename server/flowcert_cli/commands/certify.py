"""`flowcert certify`"""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import flowcert
from flowcert.defaults import SAMPLE_SECONDS, SEARCH_SECONDS
from flowcert_cli import data_options
from flowcert_cli.arguments import (
    JsonOption,
    SinglePassOption,
    operands,
    without_certifier,
)
from flowcert_cli.terminal import run
from flowcert_language.errors import InputError


def command(
    given: Annotated[list[str] | None, operands("[CERTIFIER] [MODEL] [PROPERTY]")] = None,
    single_pass: SinglePassOption = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help=f"Stop after this long. Unless you say, a search gets {SEARCH_SECONDS:g} s, a "
            f"sample {SAMPLE_SECONDS:g} s and an instance its own limit. inf lifts the limit.",
        ),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"{data_options.DATA_HELP} No PROPERTY.")
    ] = None,
    epsilon: Annotated[
        str | None, typer.Option(metavar="E", help="How far each value of a sample may move.")
    ] = None,
    labels: data_options.LabelsOption = None,
    label_column: data_options.LabelColumnOption = None,
    valid_range: data_options.RangeOption = None,
    mean: data_options.MeanOption = None,
    std: data_options.StdOption = None,
    limit: data_options.LimitOption = None,
    instances: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A VNN-COMP list. No MODEL or PROPERTY.")
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Keep and resume a list's results here, in place of NAME.results.jsonl.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the list on this Dask cluster.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Decide whether a property of a model holds.

    The property's asserts describe what is unsafe. Exit status: 0 holds, 1 violated, 3 unknown or
    out of time.

    With --data and --epsilon it reports the robustness of a data set, and with --instances it runs
    a list. Both end with status 0 when they are done.
    """
    about_data: dict[str, Any] = {
        "labels": labels,
        "label_column": label_column,
        "range": valid_range,
        "mean": mean,
        "std": std,
        "limit": limit,
        "epsilon": epsilon,
    }
    if data is None and any(each is not None for each in about_data.values()):
        raise InputError("An option describes a data set, and there is none. Add --data FILE.")
    if instances is None and (results or scheduler is not None):
        raise InputError("--results and --scheduler are for a list. Add --instances FILE.")
    usage = "" if instances else "[MODEL]" if data else "[MODEL] [PROPERTY]"
    certifier, files = without_certifier(given or [], usage)
    shared: dict[str, Any] = {"certifier": certifier, "single_pass": single_pass}
    if timeout is not None:
        shared["timeout"] = timeout
    if instances and not data:
        shared |= {"results": results, "scheduler": scheduler}
        run(lambda bar: flowcert.certify_instances(instances, progress=bar, **shared), as_json)
    if len(files) == 1 and data and epsilon is not None:
        shared |= about_data
        run(lambda bar: flowcert.certify_data(files[0], data, progress=bar, **shared), as_json)
    if len(files) == 2:
        shared.setdefault("timeout", math.inf if single_pass else SEARCH_SECONDS)
        run(lambda bar: flowcert.certify(*files, progress=bar, **shared), as_json)
    raise InputError(
        "After any certifier, give one of:\n"
        "  MODEL PROPERTY\n  MODEL --data FILE --epsilon E\n  --instances FILE"
    )
