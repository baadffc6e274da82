"""Preconditions on the VNN-COMP 2021 networks in FLOWCERT_BENCHMARKS.

    python -m benchmarks.preconditions [oval] [path] [minimal] [acas] [safe] [mixed] [widen]

`rules` reads the tables in FLOWCERT_REFERENCE, and runs only if it is named.

With no name it runs the others. `--images N` and `--seconds S` shorten a run. Times leave out
reading the model and the property.
"""

import argparse
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import flowcert
from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import load_certifier
from flowcert_engine.data.tables import read_table
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Replay
from flowcert_engine.preconditions.covering.cover import cover
from flowcert_engine.preconditions.covering.verifier import BoxVerifier
from flowcert_engine.preconditions.covering.widen import widen
from flowcert_engine.preconditions.paths.derive import conditions_of, derive
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.reading import load_problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.vnnlib import load_property


class Figure(NamedTuple):
    """`wrong` marks a figure that shows a false result."""

    name: str
    value: str
    wrong: bool = False


@dataclass(frozen=True)
class Settings:
    data: Path
    images: int
    seconds: float


def timed(job: Callable[[], object], runs: int = 5) -> float:
    """The median of warm runs."""
    job()
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def digits(settings: Settings) -> Iterator[Problem]:
    """MNIST 256x6 at the image behind each property, whose box is cut off at 0 and 1."""
    network = load_network(settings.data / "mnistfc/mnist-net_256x6.onnx")
    for number in range(settings.images):
        path = settings.data / f"mnistfc/prop_{number}_0.03.vnnlib"
        lower, upper = outer_bounds(load_property(path).regions[0].box)
        image = np.clip(np.where(lower > 0, lower + 0.03, upper - 0.03), 0, 1)
        yield load_problem(network, image, ["winner"], path)


def centred(model: Path, stated: Path) -> Problem:
    problem = load_problem(model, within=stated)
    return replace(problem, input=np.mean(problem.required_box("A benchmark"), axis=0))


def acas_problem(settings: Settings, network: str, number: int) -> Problem:
    folder = settings.data / "acasxu"
    return centred(
        folder / f"ACASXU_run2a_{network}_batch_2000.onnx", folder / f"prop_{number}.vnnlib"
    )


def path(settings: Settings) -> Iterator[Figure]:
    times = [timed(lambda: conditions_of(problem, False)) for problem in digits(settings)]  # noqa: B023
    yield Figure("MNIST 256x6, one path, slowest", f"{max(times) * 1000:.1f} ms")


def minimal(settings: Settings) -> Iterator[Figure]:
    results = [derive(problem) for problem in digits(settings)]
    times, rows = [each.seconds for each in results], [len(each.region) for each in results]
    yield Figure("MNIST 256x6, minimal rows, median", f"{statistics.median(times):.2f} s")
    yield Figure("  slowest", f"{max(times):.2f} s")
    yield Figure("  known to be minimal", f"{sum(x.minimal for x in results)} of {len(results)}")
    yield Figure(f"  rows left of {results[0].rows:,}", f"{min(rows)} to {max(rows)}")


def acas(settings: Settings) -> Iterator[Figure]:
    problem = acas_problem(settings, "1_1", 3)
    seconds, result = timed(lambda: derive(problem)), derive(problem)
    yield Figure(f"ACAS Xu 1_1, {'minimal ' * result.minimal}region", f"{seconds:.3f} s")
    yield Figure(f"  rows left of {result.rows}", str(len(result.region)))


def oval(settings: Settings) -> Iterator[Figure]:
    """It runs before the others, since the peak memory is that of the whole process."""
    stated = min((settings.data / "oval21/vnnlib").glob("cifar_base_kw*"))
    problem = centred(settings.data / "oval21/nets/cifar_base_kw.onnx", stated)
    started = time.perf_counter()
    conditions_of(problem, False)
    seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    yield Figure("oval21 base, one path", f"{seconds:.2f} s")
    yield Figure("  peak memory", f"{megabytes:.0f} MB")


def safe(settings: Settings) -> Iterator[Figure]:
    result = cover(
        acas_problem(settings, "1_1", 3), load_certifier("deeppoly"), timeout=settings.seconds
    )
    yield Figure("Cover ACAS Xu 1_1, property 3", f"{result.seconds:.1f} s")
    yield Figure(f"  safe, in {len(result.shares):,} regions", f"{result.safe:.3%}")
    yield Figure("  proved violating", f"{result.violating:.3%}", bool(result.violating_regions))


def uniform(lower: Floats, upper: Floats, count: int) -> Floats:
    return np.random.default_rng(2024).uniform(lower, upper, (count, len(lower)))


def mixed(settings: Settings) -> Iterator[Figure]:
    problem = acas_problem(settings, "2_1", 2)
    result = cover(problem, load_certifier("deeppoly"), timeout=settings.seconds)
    points = uniform(*problem.required_box("A benchmark"), 1_000_000)
    outputs = np.vstack([evaluate(problem.network, part) for part in np.array_split(points, 100)])
    breaks = outputs[:, 0] >= outputs.max(axis=1)
    sampled, low = breaks.mean(), result.violating
    wrong = int((result.precondition.locate(points[breaks]) >= 0).sum())
    yield Figure("Cover ACAS Xu 2_1, property 2", f"{result.seconds:.1f} s")
    yield Figure(f"  safe, in {len(result.shares):,} regions", f"{result.safe:.3%}")
    yield Figure("  open", f"{result.open:.3%}")
    yield Figure("  proved violating", f"{low:.3%}")
    between = low <= sampled <= low + result.open
    yield Figure("  violating samples", f"{sampled:.3%}", not between)
    yield Figure("  violating samples in the precondition", str(wrong), wrong > 0)


def around(problem: Problem, epsilon: float) -> Problem:
    x = problem.required_input()
    return replace(problem, box=(np.maximum(x - epsilon, 0), np.minimum(x + epsilon, 1)))


def certified_radius(problem: Problem) -> float:
    """The largest epsilon that one pass of `deeppoly` proves, by bisection."""
    low, high = 0.0, 0.2
    verifier = BoxVerifier(
        problem, load_certifier("deeppoly"), problem.required_box("A benchmark"), np.inf
    )
    for _ in range(14):
        lower, upper = around(problem, middle := (low + high) / 2).required_box("A benchmark")
        box = replace(verifier.whole_box(), lower=lower[None], upper=upper[None])
        low, high = (middle, high) if verifier.safe(verifier.bound(box))[0] else (low, middle)
    return low


def widened(settings: Settings) -> Iterator[Figure]:
    """An image that is not proved on its whole box counts as every neuron and no sample."""
    signs, shares, times = [], [], []
    for problem in digits(settings):
        wider = around(problem, 1.5 * certified_radius(problem))
        result = widen(wider, load_certifier("deeppoly"))
        proved = result.reason is None and result.scale == 1
        members = result.precondition.locate(uniform(*wider.required_box("A benchmark"), 2_000))
        signs.append(len(result.precondition.regions[0]) if proved else result.neurons)
        shares.append(float((members >= 0).mean()) * proved)
        times.append(result.seconds)
    count, share = statistics.median(signs), statistics.median(shares)
    yield Figure("Widen MNIST 256x6, median neuron signs", f"{count:g}")
    yield Figure("  median samples kept", f"{share:.1%}")
    yield Figure("  median time", f"{statistics.median(times):.1f} s")
    yield Figure("  proved on the whole box", f"{np.count_nonzero(shares)} of {len(shares)}")


def rules(settings: Settings) -> Iterator[Figure]:
    """Members are sampled on walks from the admitted rows, and every other step ends at a face."""
    folder, rng = Path(os.environ["FLOWCERT_REFERENCE"], "cases/tables"), np.random.default_rng(0)
    for name, post in (("diabetes", "Y_0 < 200"), ("cancer", "class = benign")):
        model, train, test = (folder / f"{name}{x}" for x in (".onnx", "_train.csv", "_test.csv"))
        result = flowcert.cover(model, post=post, data=train, holdout=test)
        assert isinstance(result, flowcert.Rules) and result.holdout
        held, guard, wrong = result.holdout, result.precondition, 0
        rows = read_table(train, guard.schema, labelled=False).inputs
        for rule in guard.regions:
            assert isinstance(rule, Polytope)
            x = walk(rule, rng.choice(rows[rule.contains(rows)], 200), rng)
            pairs = zip(x, Replay(model).run(x).tolist(), strict=True)
            wrong += sum(not guard.postcondition.is_met(*pair) for pair in pairs)
        yield Figure(f"{len(guard.regions)} rules for {name}", f"{result.seconds:.1f} s")
        yield Figure("  test rows admitted", f"{held.share:.1%}")
        yield Figure("  by five rules", f"{sum(held.added[:5]) / held.meeting:.1%}")
        yield Figure("  sampled members that break it", str(wrong), wrong > 0)


def walk(rule: Polytope, x: Floats, rng: np.random.Generator) -> Floats:
    (rows, bounds), points = rule.floats, []
    for _ in range(25):
        move = rng.uniform(rule.lower, rule.upper, x.shape) - x
        speed = (move @ rows.T / (bounds - x @ rows.T)).max(axis=1, initial=1, keepdims=True)
        points += [x + (1 - 1e-6) * move / speed, x := x + move / speed / 2]
    return np.vstack(points)


def main() -> None:
    jobs = {
        "oval": oval,
        "path": path,
        "minimal": minimal,
        "acas": acas,
        "safe": safe,
        "mixed": mixed,
        "widen": widened,
        "rules": rules,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(jobs))
    parser.add_argument("--images", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    if not set(options.names) <= set(jobs) or "FLOWCERT_BENCHMARKS" not in os.environ:
        parser.error("set FLOWCERT_BENCHMARKS, and choose among the names above")
    settings = Settings(Path(os.environ["FLOWCERT_BENCHMARKS"]), options.images, options.seconds)
    wrong = False
    for name in sorted(options.names or list(jobs)[:-1], key=list(jobs).index):
        for figure in jobs[name](settings):
            print(f"{figure.name:<42}{figure.value:>11}{'  WRONG' * figure.wrong}", flush=True)
            wrong |= figure.wrong
    sys.exit(wrong)


if __name__ == "__main__":
    main()
