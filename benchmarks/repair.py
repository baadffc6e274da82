"""Repairs the ACAS Xu networks that violate property 2, and judges each with onnxruntime.

`python -m benchmarks.repair [NETWORK...]`, where a network is written as 2_1.
"""

import csv
import os
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from flowcert import certify
from flowcert_engine.network.replay import Replay
from flowcert_engine.repair.results import RepairVerdict
from flowcert_engine.repair.run import repair
from flowcert_engine.search.results import Verdict

# The normalised range of each input of ACAS Xu.
DOMAIN = ([-0.328422877, -0.5, -0.5, -0.5, -0.5], [0.679857769, 0.5, 0.5, 0.5, 0.5])
SAMPLES = 50_000
SECONDS = 300


class Repaired(NamedTuple):
    """`confirmed` is whether another certifier proves every property of the saved model."""

    seconds: float
    everywhere: float
    alerts: float
    confirmed: bool


def agreements(original: Path, repaired: Path) -> tuple[float, float]:
    """On all fresh samples, and on those whose advisory was not output 0."""
    x = np.random.default_rng(2021).uniform(*DOMAIN, (SAMPLES, 5))
    old, new = (Replay(path).run(x).argmin(axis=1) for path in (original, repaired))
    alerts = old != 0
    return float(np.mean(old == new)), float(np.mean((old == new)[alerts])) if alerts.any() else 1


def measure(model: Path, broken: Path, kept: list[Path], output: Path) -> Repaired | None:
    start = time.monotonic()
    result = repair(model, broken, output, keep=kept, timeout=SECONDS)
    seconds = time.monotonic() - start
    line = (
        f"{model.stem[13:16]}  {result.verdict.value:<8}{seconds:7.1f} s {result.rounds:3} rounds"
    )
    if result.verdict is not RepairVerdict.HOLDS or not result.change:
        print(line, flush=True)
        return None
    verdicts = {certify("twoslope", output, each, timeout=None).verdict for each in (broken, *kept)}
    everywhere, alerts = agreements(model, output)
    figures = f"{len(result.change.layers)} layers  {everywhere:.3%}  {alerts:.3%}"
    print(line, figures, sep="  ", flush=True)
    return Repaired(seconds, everywhere, alerts, verdicts == {Verdict.HOLDS})


def main(names: list[str]) -> None:
    folder = Path(os.environ["FLOWCERT_BENCHMARKS"])
    with (folder / "verdicts.csv").open() as file:
        verdicts = {(row["onnx"], row["vnnlib"]): row["verdict"] for row in csv.DictReader(file)}
    broken, others = "acasxu/prop_2.vnnlib", ("acasxu/prop_3.vnnlib", "acasxu/prop_4.vnnlib")
    models = [
        model
        for (model, property), verdict in verdicts.items()
        if (property, verdict) == (broken, "violated")
        and (not names or any(f"_{name}_" in model for name in names))
    ]
    runs = []
    with TemporaryDirectory() as scratch:
        for model in models:
            kept = [folder / each for each in others if verdicts[model, each] == "holds"]
            runs.append(measure(folder / model, folder / broken, kept, Path(scratch, "new.onnx")))
    done = [each for each in runs if each]
    print(f"{len(done)} of {len(models)} are repaired.")
    if not done:
        return
    seconds, everywhere, alerts, confirmed = zip(*done, strict=True)
    print(f"Median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s.")
    for title, shares in (("all samples", everywhere), ("alerts", alerts)):
        middle, least = statistics.median(shares), min(shares)
        print(f"Agreement on {title}: median {middle:.2%}, least {least:.2%}.")
    if not all(confirmed):
        sys.exit(f"{confirmed.count(False)} of the repaired models are not proved again")


if __name__ == "__main__":
    main(sys.argv[1:])
