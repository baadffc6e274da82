"""The options that describe a data set, a region or a list, which commands share."""

from pathlib import Path
from typing import Annotated

import typer

DATA_HELP = "Samples in a .csv, .npy or .npz file, or a folder of images by class."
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
VaryOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=AMOUNT,...", help="Move only these inputs, as in bmi=1,bp=5%,sex=any."
    ),
]
ToleranceOption = Annotated[
    str | None,
    typer.Option(metavar="T", help="How far an output may move, as in 10 or 5%."),
]
NormOption = Annotated[
    str | None,
    typer.Option(metavar="inf|2|1", help="The norm that limits a move; inf unless said."),
]
HeadOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model's output to judge, if it has several.")
]
DomainOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The region is each column's range in this table."),
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(metavar="CONDITION", help='Narrow the region, as in "18 <= bmi <= 40".'),
]
ResultsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Keep and resume a list's results here, in place of NAME.results.jsonl.",
    ),
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the list on this Dask cluster.")
]
InstancesOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A VNN-COMP list. No MODEL or PROPERTY.")
]
PostOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CONDITION",
        help='What must hold, as in "Y_0 < 300", "class = benign" or "P(benign) > 0.9".',
    ),
]
NamesOption = Annotated[
    str | None,
    typer.Option(metavar="A,B|FILE", help="The inputs' names, in the model's order."),
]
