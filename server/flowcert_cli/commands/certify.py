"""`flowcert certify`"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import flowcert
from flowcert.defaults import SAMPLE_SECONDS, SEARCH_SECONDS
from flowcert_cli import data_options
from flowcert_cli.arguments import (
    JsonOption,
    OptimiseOption,
    SetOption,
    SinglePassOption,
    operands,
    without_certifier,
)
from flowcert_cli.terminal import run
from flowcert_language.errors import InputError


def command(
    given: Annotated[list[str] | None, operands("[CERTIFIER] [MODEL] [PROPERTY]")] = None,
    single_pass: SinglePassOption = False,
    optimise: OptimiseOption = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help=f"Stop after this long. Unless you say, a search gets {SEARCH_SECONDS:g} s, a "
            f"sample {SAMPLE_SECONDS:g} s and an instance its own limit. inf lifts the limit.",
        ),
    ] = None,
    domain: data_options.DomainOption = None,
    where: data_options.WhereOption = None,
    post: data_options.PostOption = None,
    monotone: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME:+", help="The output never falls as this input rises. :- is the reverse."
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="This input alone never changes the class, or the output by much."
        ),
    ] = None,
    same_as: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Both models give one class, or outputs that are near."),
    ] = None,
    network: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="The model of another network of the PROPERTY."),
    ] = None,
    names: data_options.NamesOption = None,
    save_property: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the property as VNN-LIB.")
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
    vary: data_options.VaryOption = None,
    tolerance: data_options.ToleranceOption = None,
    norm: data_options.NormOption = None,
    head: data_options.HeadOption = None,
    require_certified: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="End with status 1 if fewer are certified, as in 95%."),
    ] = None,
    instances: data_options.InstancesOption = None,
    results: data_options.ResultsOption = None,
    scheduler: data_options.SchedulerOption = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Decide whether a property of a model holds.

    The property's asserts describe what is unsafe. Exit status: 0 holds, 1 violated, 3 unknown or
    out of time.

    In place of a PROPERTY, --domain and --where give the region and --post what must hold.
    --monotone, --ignore and --same-as compare two runs there, within any --tolerance.

    With --data it reports the robustness of a data set, and with --instances it runs a list. Both
    end with status 0 when they are done.
    """
    of_table = {"label_column": label_column, "head": head, "tolerance": tolerance}
    of_region: dict[str, object] = {"domain": domain, "where": where, "post": post, "names": names}
    of_region |= {"monotone": monotone, "ignore": ignore, "same_as": same_as, "network": network}
    of_region |= {"save_property": save_property}
    of_data: dict[str, object] = {"epsilon": epsilon, "vary": vary, "norm": norm}
    of_data |= {"labels": labels, "range": valid_range, "mean": mean, "std": std, "limit": limit}
    of_data |= {"require_certified": require_certified}
    of_list = {"results": results, "scheduler": scheduler}
    usage = "" if instances else "[MODEL]" if data else "[MODEL] [PROPERTY]"
    certifier, files = without_certifier(given or [], usage)
    shared: dict[str, Any] = {"certifier": certifier, "single_pass": single_pass}
    shared |= _given(
        {"timeout": timeout, "set": settings, "optimise": optimise}
        | of_table
        | of_region
        | of_data
        | of_list
    )
    if instances:
        _refuse({"data": data} | of_table | of_region | of_data, "does not go with --instances")
        run(lambda bar: flowcert.certify_instances(instances, progress=bar, **shared), as_json)
    _refuse(of_list, "is for a list", "Add --instances FILE.")
    if files and data:
        _refuse(
            of_region,
            "is for one region, and --data makes one around each sample",
            "For the ranges of a table, use --domain in place of --data.",
        )
        run(lambda bar: flowcert.certify_data(files[0], data, progress=bar, **shared), as_json)
    if not data:
        _refuse(of_data, "describes a data set, and there is none", "Add --data FILE.")
    if len(files) == 2 or (files and _given(of_region)):
        shared.setdefault("timeout", math.inf if single_pass else SEARCH_SECONDS)
        run(lambda bar: flowcert.certify(*files, progress=bar, **shared), as_json)
    raise InputError(
        "After any certifier, give one of:\n  MODEL PROPERTY\n  MODEL --domain FILE --post TEXT\n"
        "  MODEL --data FILE --epsilon E\n  --instances FILE"
    )


def _given(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: Mapping[str, object], cause: str, remedy: str = "Leave out one.") -> None:
    for name in _given(options):
        raise InputError(f"--{name.replace('_', '-')} {cause}. {remedy}")
