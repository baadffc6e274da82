"""One pass of the engine, beside auto_LiRPA's CROWN.

    python -m benchmarks.engine [dense] [conv] [cold] [memory] [scaling] [large] [--instances N]

With no name it runs them all. FLOWCERT_BENCHMARKS names the VNN-COMP 2021 data,
FLOWCERT_REFERENCE a folder with `vnncomp2024`, and FLOWCERT_LIRPA_PYTHON an interpreter that has
auto_LiRPA.

Both sides bound the same rows from above
and below, warm and in turns. Times are wall-clock on all cores; with OPENBLAS_NUM_THREADS=1 both
sides get one thread and are timed in CPU seconds, which suits a busy machine.
"""

import argparse
import csv
import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import psutil

from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import load_certifier
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Affine, Elementwise, Input, Layer, Network, Term
from flowcert_engine.network.load import load_network
from flowcert_engine.network.maps import Convolution, Dense, Diagonal, LinearMap
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Region
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.runtime.analyzer import Analyzer

DENSE = {
    "ACAS Xu 1_1": "acasxu/ACASXU_run2a_1_1_batch_2000.onnx",
    "MNIST 256x6": "mnistfc/mnist-net_256x6.onnx",
    "MNIST 9x200": "eran/nets/mnist_relu_9_200.onnx",
}
CONVOLUTIONAL = {
    "oval21 base": "oval21/nets/cifar_base_kw.onnx",
    "oval21 wide": "oval21/nets/cifar_wide_kw.onnx",
    "resnet_2b": "cifar10_resnet/onnx/resnet_2b.onnx",
}
LARGE = {
    "yolo": "yolo/onnx/TinyYOLO.onnx.gz",
    "vit": "vit/onnx/ibp_3_3_8.onnx.gz",
    "cgan": "cgan/onnx/cGAN_imgSz32_nCh_1.onnx.gz",
}
ONE_THREAD = os.environ.get("OPENBLAS_NUM_THREADS") == "1"
REPEATS = 5
# Idle worker threads spin for a while, and would slow the side whose turn is next.
SETTLE_SECONDS = 0.0 if ONE_THREAD else 0.15


@dataclass(frozen=True)
class Instance:
    """The network's outputs are the rows of the region's cases."""

    model: Path
    specification: Path
    network: Network
    region: Region
    lower: Floats
    upper: Floats

    def is_proved(self, lower: Floats) -> bool:
        ends = iter(lower.tolist())
        return all([any([next(ends) > row.bound for row in case]) for case in self.region.cases])  # noqa: C419


def instances(model: str, count: int, data: Path | None = None) -> Iterator[Instance]:
    data = data or Path(os.environ["FLOWCERT_BENCHMARKS"])
    with (data / "verdicts.csv").open() as file:
        paths = [data / row["vnnlib"] for row in csv.DictReader(file) if row["onnx"] == model]
    network = load_network(data / model)
    for path in paths[:count]:
        region = load_property(path).regions[0]
        folded = with_outputs(network, [row for case in region.cases for row in case])
        lower, upper = outer_bounds(region.box)
        yield Instance(data / model, path, folded, region, lower[None], upper[None])


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    clock = time.process_time if ONE_THREAD else time.perf_counter
    started = clock()
    work(*arguments)
    return clock() - started


def export(instance: Instance, path: Path, steps: int = 0) -> None:
    def plain(term: Term) -> dict[str, Any]:
        weights = term.weights
        if isinstance(weights, Convolution):
            layout = {"strides": weights.strides, "padding": weights.padding}
            return {"source": term.source, "weights": weights.values, **layout}
        if isinstance(weights, Diagonal) and (weights.values == 1).all():
            return {"source": term.source}
        return {"source": term.source, "weights": weights.to_dense()}

    layers = [
        {"terms": [plain(term) for term in layer.terms], "bias": layer.bias}
        if isinstance(layer, Affine)
        else layer.sources[0]
        for layer in instance.network.layers[1:]
    ]
    first = instance.network.layers[1]
    assert isinstance(first, Affine)
    shape = (1, *getattr(first.terms[0].weights, "input_shape", (-1,)))
    box = [instance.lower.reshape(shape), instance.upper.reshape(shape)]
    path.write_bytes(pickle.dumps({"layers": layers, "box": box, "steps": steps}))


def peer_command() -> list[str]:
    return [os.environ["FLOWCERT_LIRPA_PYTHON"], str(Path(__file__).with_name("lirpa_peer.py"))]


@contextmanager
def running_peer() -> Iterator[Callable[[Path], Any]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(peer_command(), stdin=pipe, stdout=pipe, text=True) as child:

        def ask(problem: Path) -> Any:
            assert child.stdin and child.stdout
            print(problem, file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        yield ask


def turn(timed_pass: Callable[[], float]) -> list[float]:
    """One side's times. The pause leaves the caches cold, so the first pass is not counted."""
    time.sleep(SETTLE_SECONDS)
    return [timed_pass() for _ in range(3)][1:]


def race(name: str, models: dict[str, str], count: int) -> None:
    """Prints the ratio of median times on each model, and how many instances each side proves."""
    certifier, ratios = load_certifier(name), []
    print(f"{name:14}{'ours ms':>10}{'peer ms':>10}{'ratio':>8}   proved, ours and the peer's")
    with running_peer() as ask, tempfile.TemporaryDirectory() as folder:
        for title, model in models.items():
            ours, theirs, proved = list[float](), list[float](), list[list[bool]]()
            for instance in instances(model, count):
                export(instance, problem := Path(folder, f"{title} {len(proved)}"))
                analyzer, box = (
                    Analyzer(certifier, instance.network),
                    (instance.lower, instance.upper),
                )
                ends = analyzer.run(*box).lower[0], np.array(ask(problem)["lower"])
                proved.append([instance.is_proved(lower) for lower in ends])
                for _ in range(REPEATS):
                    ours += turn(partial(seconds_of, analyzer.run, *box))
                    theirs += turn(partial(lambda path: ask(path)["seconds"], problem))
            ratios.append(median(ours) / median(theirs))
            mine, peers = np.sum(proved, axis=0)
            print(
                f"{title:14}{median(ours) * 1e3:10.1f}{median(theirs) * 1e3:10.1f}"
                f"{ratios[-1]:8.2f}   {mine} and {peers} of {len(proved)}"
            )
    print(f"geometric mean {geometric_mean(ratios):.2f}")


def dense(count: int) -> None:
    race("tuned", DENSE, count)
    race("deeppoly", DENSE, count)


def conv(count: int) -> None:
    race("tuned", CONVOLUTIONAL, count)
    race("crown", CONVOLUTIONAL, count)


def cold_run(command: list[str], text: str, cache: Path) -> tuple[float, float]:
    """Wall-clock seconds, and the peak in megabytes of the process and its children together."""
    started, peak = time.perf_counter(), 0
    environment = {**os.environ, "FLOWCERT_CACHE": str(cache)}
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with psutil.Popen(command, stdin=pipe, stdout=nowhere, text=True, env=environment) as child:
        assert child.stdin
        child.stdin.write(text)
        child.stdin.close()
        while child.poll() is None:
            try:
                family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.01)
    if child.returncode not in (0, 3):
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, peak / 2**20


def cold(count: int) -> None:
    instance = next(instances(DENSE["MNIST 256x6"], 1))
    files = [str(instance.model), str(instance.specification)]
    ours = [str(Path(sys.executable).with_name("flowcert")), "certify", "deeppoly", *files]
    runs: dict[str, list[tuple[float, float]]] = {"ours": [], "ours, cached": [], "peer": []}
    with tempfile.TemporaryDirectory() as folder:
        export(instance, problem := Path(folder, "problem"))
        for number in range(min(count, REPEATS)):
            cache = Path(folder, f"cache{number}")
            runs["ours"].append(cold_run([*ours, "--single-pass"], "", cache))
            runs["ours, cached"].append(cold_run([*ours, "--single-pass"], "", cache))
            runs["peer"].append(cold_run(peer_command(), f"{problem}\n", cache))
    medians = {name: np.median(figures, axis=0) for name, figures in runs.items()}
    print(f"{'cold process':14}{'seconds':>10}{'MB':>10}")
    for name, (seconds, megabytes) in medians.items():
        print(f"{name:14}{seconds:10.2f}{megabytes:10.0f}")
    ratios = medians["ours"] / medians["peer"]
    print(f"with no cached proof, {ratios[0]:.2f} of the time and {ratios[1]:.2f} of the memory")


def relu_network(size: int, maps: list[LinearMap]) -> Network:
    layers: list[Layer] = [Input("x", size)]
    for weights in maps:
        outputs = weights.shape[0]
        layers.append(Affine("affine", (Term(len(layers) - 1, weights),), np.zeros(outputs)))
        layers.append(Elementwise("relu", "Relu", (len(layers) - 1,), outputs))
    return Network(tuple(layers[:-1]), (1, size))


def random_weights(rng: np.random.Generator, *shape: int) -> Floats:
    return rng.normal(scale=math.sqrt(2 / math.prod(shape[1:])), size=shape)


def measure(name: str, network: Network, radius: float, repeats: int) -> tuple[float, float]:
    """On a box around a random point."""
    centre = np.random.default_rng(1).uniform(size=(1, network.input_size))
    box = centre - radius, centre + radius
    return cost_of(Analyzer(load_certifier(name), network), box, repeats)


def cost_of(analyzer: Analyzer, box: tuple[Floats, Floats], repeats: int) -> tuple[float, float]:
    """Median seconds, and peak megabytes allocated."""
    tracemalloc.start()
    reason = analyzer.run(*box).reason
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if reason:
        raise RuntimeError(reason)
    return median(seconds_of(analyzer.run, *box) for _ in range(repeats)), peak / 2**20


def memory(_: int) -> None:
    """Two 64-channel convolutions."""
    rng, image = np.random.default_rng(0), (64, 32, 32)
    maps: list[LinearMap] = [
        Convolution(random_weights(rng, 64, 3, 3, 3), (3, 32, 32), image, padding=(1, 1)),
        Convolution(random_weights(rng, 64, 64, 3, 3), image, image, padding=(1, 1)),
        Dense(random_weights(rng, 10, 64 * 32 * 32)),
    ]
    for name in ("crown", "deeppoly"):
        seconds, peak = measure(name, relu_network(3 * 32 * 32, maps), 2 / 255, repeats=1)
        print(f"{name:14}{seconds:8.2f} s{peak:8.0f} MB allocated")


def scaling(_: int) -> None:
    """Back-substitution takes depth^2 * width^3 operations, on depth * width^2 weights."""

    def cost(width: int, depth: int) -> tuple[float, float]:
        rng = np.random.default_rng(0)
        sizes = pairwise([width] * (depth + 1))
        maps: list[LinearMap] = [Dense(random_weights(rng, b, a)) for a, b in sizes]
        seconds, peak = measure("deeppoly", relu_network(width, maps), 1e-6, repeats=3)
        print(f"width {width:5} depth {depth:3}{seconds * 1e3:10.1f} ms{peak:8.1f} MB allocated")
        return seconds, peak

    base = np.array(cost(150, 5))
    for title, shape in (("width", (1500, 5)), ("depth", (150, 50))):
        growth = cost(*shape) / base
        print(f"ten times the {title}: {growth[0]:.0f} times the time, {growth[1]:.0f} the memory")


def large(_: int) -> None:
    """The pass with which a search begins, on the first instance of each model."""
    data = Path(os.environ["FLOWCERT_REFERENCE"], "vnncomp2024")
    for title, model in LARGE.items():
        instance = next(instances(model, 1, data))
        analyzer = Analyzer(load_certifier("tuned"), instance.network, outputs_only=True)
        seconds, peak = cost_of(analyzer, (instance.lower, instance.upper), 1)
        print(f"{title:14}{seconds:8.2f} s{peak:8.0f} MB allocated")


def main() -> None:
    parts = {each.__name__: each for each in (dense, conv, cold, memory, scaling, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--instances", type=int, default=10, help="of each network")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.instances)
        print()


if __name__ == "__main__":
    main()
