"""What rigour costs: one plan on the rigorous executor, and on the one with no account of rounding.

    python -m benchmarks.unrounded

FLOWCERT_BENCHMARKS names the VNN-COMP 2021 data. Both executors bound the same hidden neurons from
both sides, with the lines of a plain pass. The fast one also computes in float32, and folds exact
neurons into its matrices beforehand, so the ratio of times overstates what the account costs.
"""

from statistics import median

import numpy as np

from benchmarks.engine import CONVOLUTIONAL, DENSE, REPEATS, instances, seconds_of
from flowcert_engine.certifier import load_certifier
from flowcert_engine.network.graph import Affine
from flowcert_engine.plan.subproblems import SPLIT, Batch, Subproblem
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.search.neurons.objectives import NO_CONDITIONS, of_neurons

NEURONS = 50


def compare(model: str) -> tuple[float, float, float]:
    """Each executor's seconds, and the largest gap between their bounds, as a share of a range."""
    instance = next(instances(model, 1))
    analyzer = Analyzer(load_certifier("deeppoly"), instance.network)
    layers = analyzer.run(instance.lower, instance.upper).layers
    ranges = {k: (each.lower[0], each.upper[0]) for k, each in enumerate(layers)}
    numbered = enumerate(analyzer.network.layers)
    layer = max(k for k, each in numbered if isinstance(each, Affine) and each.size >= NEURONS)
    executors = Executors(analyzer)
    plan = executors.planner.plan(ranges, layer)
    objectives = of_neurons(layer, np.arange(NEURONS), NO_CONDITIONS, ranges)
    shares, no_splits = plan.start.astype(np.float32), np.empty(0, SPLIT)
    weights = enumerate(objectives.start().T.astype(np.float32))
    batch = Batch.of([Subproblem(-np.inf, k, each, shares, no_splits) for k, each in weights])
    rigorous, fast = executors.rigorous(plan), executors.fast(plan, objectives).start(batch)
    gap = np.abs(rigorous.bounds(objectives, batch) - fast.bounds()) / objectives.spans[0]
    turns = [
        (seconds_of(rigorous.bounds, objectives, batch), seconds_of(fast.bounds))
        for _ in range(3 * REPEATS)
    ]
    return median(each[0] for each in turns), median(each[1] for each in turns), float(gap.max())


def main() -> None:
    print(f"{'':14}{'rigorous ms':>12}{'fast ms':>10}{'ratio':>8}{'gap':>10}")
    for title, model in (DENSE | CONVOLUTIONAL).items():
        rigorous, fast, gap = compare(model)
        print(
            f"{title:14}{rigorous * 1e3:12.2f}{fast * 1e3:10.2f}{rigorous / fast:8.1f}{gap:10.0e}"
        )


if __name__ == "__main__":
    main()
