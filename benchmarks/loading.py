"""How long models, properties and data sets take to read.

    python -m benchmarks.loading [--repeats N]

The models and properties are those of VNN-COMP 2021 in FLOWCERT_BENCHMARKS. Each model is also
compared with onnxruntime at random inputs. Times are medians.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import read_table
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Replay
from flowcert_engine.properties.vnnlib import load_property

CIFAR_INPUTS = 3072
AGREEMENT = 1e-4  # Relative to the largest output; onnxruntime computes in float32.


def median_seconds(job: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def disagreement(path: Path) -> float:
    network, replay = load_network(path), Replay(path)
    x = np.random.default_rng(0).random((4, network.input_size)).astype(replay.dtype)
    expected = replay.run(x)
    difference = np.abs(evaluate(network, x.astype(np.float64)) - expected).max()
    return float(difference / max(1.0, np.abs(expected).max()))


def benchmark_row(folder: Path, repeats: int) -> tuple[float, float]:
    """Prints the largest model's and property's times. Gives the disagreement and a CIFAR time."""
    models = list(folder.rglob("*.onnx*"))
    model, property = (
        max(paths, key=lambda path: path.stat().st_size)
        for paths in (models, folder.rglob("*.vnnlib*"))
    )
    model_seconds = median_seconds(partial(load_network, model), repeats)
    property_seconds = median_seconds(partial(load_property, property), repeats)
    worst = max(map(disagreement, models))
    print(f"{folder.name:18}{model_seconds * 1e3:10.1f}{property_seconds * 1e3:13.1f}{worst:14.1e}")
    return worst, property_seconds if load_property(property).input_size == CIFAR_INPUTS else 0.0


def csv_seconds(samples: int) -> float:
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(0, 10, samples), rng.integers(0, 256, (samples, 784))])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "images.csv")
        np.savetxt(path, rows, "%d", ",")
        return median_seconds(partial(read_table, path, Schema((784,), classes=range(10))), 1)


def cold_seconds(model: Path, repeats: int) -> list[float]:
    """A new process that imports the model, and one that only opens it with the onnx package."""
    ours = "from flowcert_engine.network.load import load_network as load"
    scripts = [
        f"import pathlib, sys; {line}; load(pathlib.Path(sys.argv[1]))"
        for line in (ours, "from onnx import load")
    ]
    return [
        median_seconds(partial(subprocess.check_call, [sys.executable, "-c", each, model]), repeats)
        for each in scripts
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    if "FLOWCERT_BENCHMARKS" not in os.environ:
        sys.exit("Set FLOWCERT_BENCHMARKS to the folder of the VNN-COMP 2021 benchmarks.")
    data = Path(os.environ["FLOWCERT_BENCHMARKS"])
    print(f"{'benchmark':18}{'model ms':>10}{'property ms':>13}{'disagreement':>14}")
    rows = [benchmark_row(each, repeats) for each in sorted(data.iterdir()) if each.is_dir()]
    worst, slowest = map(max, zip(*rows, strict=True))
    ours, theirs = cold_seconds(data / "mnistfc" / "mnist-net_256x6.onnx", repeats)
    print(f"\nMNIST 256x6 in a new process: {ours:.2f} s, and {theirs:.2f} s for onnx.load")
    print(f"CSV of 1,000 and 10,000 images: {csv_seconds(1000):.2f} s, {csv_seconds(10_000):.2f} s")
    print(f"The slowest CIFAR property: {slowest:.3f} s")
    if not worst <= AGREEMENT:
        sys.exit(f"A model disagrees with onnxruntime by {worst:.1e}")


if __name__ == "__main__":
    main()
