"""`--optimise 20` with `tuned`, beside auto_LiRPA's CROWN-Optimized at 20 steps.

It needs what `benchmarks.engine` needs, and is timed in the same way. Both sides bound the same
rows from above and below. A margin is the least lower bound of a row, less the row's limit.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.engine import Instance, export, instances, running_peer, seconds_of
from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import load_certifier
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.optimising import optimised_pass

STEPS = 20
MODELS = {
    "MNIST 256x6": "mnistfc/mnist-net_256x6.onnx",
    "oval21 base": "oval21/nets/cifar_base_kw.onnx",
}


def margin(instance: Instance, lower: Floats) -> float:
    limits = [float(row.bound) for case in instance.region.cases for row in case]
    return float((lower - limits).min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=8, help="of each network")
    count, certifier = parser.parse_args().instances, load_certifier("tuned")
    row = "{:<14}{:>12.4g}{:>12.4g}{:>10.2f}{:>10.2f}".format
    print("{:<14}{:>12}{:>12}{:>10}{:>10}".format("", "margin", "peer's", "seconds", "peer's"))
    with running_peer() as ask, tempfile.TemporaryDirectory() as folder:
        for title, model in MODELS.items():
            ratios, shortfalls = [], []
            for number, instance in enumerate(instances(model, count)):
                export(instance, problem := Path(folder, f"{title} {number}"), STEPS)
                work = Analyzer(certifier, instance.network), instance.lower, instance.upper, STEPS
                ours, answers = optimised_pass(*work).lower[0], [ask(problem), ask(problem)]
                if answers[1] is None:
                    print(f"{title:14}the peer fails on this instance")
                    continue
                margins = margin(instance, ours), margin(instance, np.array(answers[1]["lower"]))
                times = seconds_of(optimised_pass, *work), answers[1]["seconds"]
                print(row(title, *margins, *times))
                ratios.append(times[0] / times[1])
                shortfalls.append((margins[1] - margins[0]) / abs(margins[1]))
            print(
                f"{title}: time {median(ratios):.2f} of the peer's, at most {max(ratios):.2f}; "
                f"margin short of the peer's by at most {max(shortfalls):.1%}\n"
            )


if __name__ == "__main__":
    main()
