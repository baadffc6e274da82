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

import numpy as np

from flowcert import certify
from flowcert_engine.network.replay import Replay
from flowcert_engine.repair.results import RepairVerdict
from flowcert_engine.repair.run import repair
from flowcert_engine.search.results import Verdict

# The normalised range of each input of ACAS Xu.
DOMAIN = ([-0.328422877, -0.5, -0.5, -0.5, -0.5], [0.679857769, 0.5, 0.5, 0.5, 0.5])
SAMPLES = 50_000
SECONDS, AGREEMENT, ALERT_AGREEMENT, NEEDED = 300, 0.99, 0.95, 37


def agreements(original: Path, repaired: Path) -> tuple[float, float]:
    """On all fresh samples, and on those whose advisory was not output 0."""
    x = np.random.default_rng(2021).uniform(*DOMAIN, (SAMPLES, 5))
    old, new = (Replay(path).run(x).argmin(axis=1) for path in (original, repaired))
    alerts = old != 0
    return float(np.mean(old == new)), float(np.mean((old == new)[alerts])) if alerts.any() else 1


def measure(model: Path, broken: Path, kept: list[Path], output: Path) -> float | None:
    """The seconds that a repair took, if it meets every target."""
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
    met = verdicts == {Verdict.HOLDS} and seconds <= SECONDS
    met = met and everywhere >= AGREEMENT and alerts >= ALERT_AGREEMENT
    figures = f"{len(result.change.layers)} layers  {everywhere:.3%}  {alerts:.3%}"
    print(line, figures, "met" if met else "MISSED", sep="  ", flush=True)
    return seconds if met else None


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
    times = []
    with TemporaryDirectory() as scratch:
        for model in models:
            kept = [folder / each for each in others if verdicts[model, each] == "holds"]
            times.append(measure(folder / model, folder / broken, kept, Path(scratch, "new.onnx")))
    met = [seconds for seconds in times if seconds is not None]
    print(f"{len(met)} of {len(models)} meet every target; {NEEDED} of 39 are needed.")
    if met:
        print(f"Median {statistics.median(met):.1f} s, longest {max(met):.1f} s.")


if __name__ == "__main__":
    main(sys.argv[1:])
