"""`flowcert certify`"""

import math
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowcert_cli import data_options
from flowcert_cli.arguments import CertifierArgument, JsonOption
from flowcert_cli.places import placing_faults
from flowcert_cli.terminal import Status, finish, print_json, progress_bar
from flowcert_language.errors import InputError

if TYPE_CHECKING:
    from flowcert_engine.batch.samples import DataSet

SEARCH_SECONDS = 300.0
SAMPLE_SECONDS = 10.0

SinglePassOption = Annotated[
    bool, typer.Option("--single-pass", help="Run the certifier once: no attack, no splitting.")
]


def command(
    certifier: CertifierArgument,
    model: Annotated[Path | None, typer.Argument(metavar="MODEL", help="An ONNX model.")] = None,
    property: Annotated[
        Path | None, typer.Argument(metavar="PROPERTY", help="A VNN-LIB property.")
    ] = None,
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
    check_timeout(timeout)
    about_data = (epsilon, labels, label_column, valid_range, mean, std, limit)
    if data is None and any(each is not None for each in about_data):
        raise InputError("An option describes a data set, and there is none. Add --data FILE.")
    if instances is None and (results or scheduler is not None):
        raise InputError("--results and --scheduler are for a list. Add --instances FILE.")
    if model and property and not data and not instances:
        finish(_one(certifier, model, property, single_pass, timeout, as_json))
    if model and data and epsilon is not None and not property and not instances:
        samples = data_options.data_set(data, labels, label_column, valid_range, mean, std, limit)
        distance, seconds = data_options.number("--epsilon", epsilon), timeout or SAMPLE_SECONDS
        finish(_data_set(certifier, model, samples, distance, single_pass, seconds, as_json))
    if instances and not model and not data:
        results = results or Path(f"{instances.stem}.results.jsonl")
        finish(_list(certifier, instances, results, scheduler, single_pass, timeout, as_json))
    raise InputError(
        "After the certifier, give one of:\n"
        "  MODEL PROPERTY\n  MODEL --data FILE --epsilon E\n  --instances FILE"
    )


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout > 0:
        raise InputError(f"--timeout is {timeout:g}. Give a number of seconds above 0.")


def _one(
    certifier: str,
    model: Path,
    property: Path,
    single_pass: bool,
    timeout: float | None,
    as_json: bool,
) -> Status:
    from flowcert_cli.reports.verdicts import STATUSES, result_json, result_text
    from flowcert_engine.search.decide import certify

    if timeout is None:
        timeout = math.inf if single_pass else SEARCH_SECONDS
    with placing_faults(certifier), progress_bar("Shown safe") as progress:
        result = certify(
            certifier, model, property, single_pass=single_pass, timeout=timeout, progress=progress
        )
    if as_json:
        print_json(result_json(result))
    else:
        print(result_text(result))
    return STATUSES[result.verdict]


def _data_set(
    certifier: str,
    model: Path,
    data: "DataSet",
    epsilon: Fraction,
    single_pass: bool,
    timeout: float,
    as_json: bool,
) -> Status:
    from flowcert_cli.reports.batches import robustness_json, robustness_text
    from flowcert_engine.batch.robustness import certify_data_set
    from flowcert_engine.certifier import load_certifier

    with placing_faults(certifier), progress_bar("Samples") as progress:
        report = certify_data_set(
            load_certifier(certifier),
            model,
            data,
            epsilon,
            single_pass=single_pass,
            timeout=timeout,
            progress=progress,
        )
    if as_json:
        print_json(robustness_json(report, epsilon))
    else:
        print(robustness_text(report, epsilon))
    return Status.UNDECIDED if report.doubt else Status.DONE


def _list(
    certifier: str,
    instances: Path,
    results: Path,
    scheduler: str | None,
    single_pass: bool,
    timeout: float | None,
    as_json: bool,
) -> Status:
    from flowcert_cli.reports.batches import instances_json, instances_text
    from flowcert_engine.batch.instances import run_instances
    from flowcert_engine.batch.journal import ERROR
    from flowcert_engine.certifier import load_certifier

    with placing_faults(certifier), progress_bar("Instances") as progress:
        report = run_instances(
            load_certifier(certifier),
            instances,
            results,
            single_pass=single_pass,
            timeout=timeout,
            scheduler=scheduler,
            progress=progress,
        )
    if as_json:
        print_json(instances_json(report, results))
    else:
        print(instances_text(report, results))
    failed = any(entry.verdict == ERROR for entry in report.entries)
    return Status.BAD_INPUT if failed else Status.DONE
