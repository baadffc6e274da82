"""`flowcert radius`"""

from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert.defaults import SAMPLE_SECONDS
from flowcert_cli import data_options
from flowcert_cli.arguments import (
    JsonOption,
    SetOption,
    SinglePassOption,
    operands,
    without_certifier,
)
from flowcert_cli.terminal import run


def command(
    given: Annotated[list[str], operands("[CERTIFIER] MODEL")],
    data: Annotated[Path, typer.Option(metavar="FILE", help=data_options.DATA_HELP)],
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
    single_pass: SinglePassOption = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="The time for one sample.")
    ] = SAMPLE_SECONDS,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the largest certified epsilon of each sample.

    A sample without a label must keep the class that the model gives it. Exit status: 0 done, 3 if
    the certifier is not proved.
    """
    certifier, (model,) = without_certifier(given, "MODEL")
    run(
        lambda bar: flowcert.radius(
            model,
            data,
            certifier=certifier,
            set=settings or (),
            labels=labels,
            label_column=label_column,
            range=valid_range,
            mean=mean,
            std=std,
            limit=limit,
            vary=vary,
            tolerance=tolerance,
            norm=norm or "inf",
            head=head,
            single_pass=single_pass,
            timeout=timeout,
            progress=bar,
        ),
        as_json,
    )
