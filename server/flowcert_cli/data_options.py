"""The options that describe a data set, which `certify` and `radius` share."""

from pathlib import Path
from typing import Annotated

import typer

DATA_HELP = "Samples in a .csv, .npy or .npz file."
LabelsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The labels, if they have a file of their own.")
]
LabelColumnOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The label's column: a name, a number, first or last."),
]
RangeOption = Annotated[
    str | None,
    typer.Option(
        "--range", metavar="LOW,HIGH", help="The values that a sample can take, as in 0,1."
    ),
]
MeanOption = Annotated[
    str | None,
    typer.Option(
        "--mean", metavar="M,...", help="Subtracted before the model: one value, or one a channel."
    ),
]
StdOption = Annotated[
    str | None, typer.Option("--std", metavar="S,...", help="Divided by after the mean.")
]
LimitOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Take the first N samples.")
]
