"""Our bounds against every entry of reference-bounds.json in FLOWCERT_BENCHMARKS.

    python -m benchmarks.reference_bounds

`interval` and `deeppoly` entries must match to 1e-6 of the largest bound. Where the reference is
auto_LiRPA's own relaxation, `deeppoly` may be at most 1.5 times as wide at any output.
"""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from flowcert_engine.certifier import load_certifier
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.runtime.analyzer import Analyzer

# For each kind of entry: our certifier, and the most that its figure may be.
REFERENCES = {
    "interval": ("interval", 1e-6),
    "deeppoly": ("deeppoly", 1e-6),
    "auto_lirpa_crown": ("deeppoly", 1.5),
}


def figures(data: Path, entry: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """The relative distance from each reference, or the ratio of widths."""
    network = load_network(data / entry["onnx"])
    lower, upper = outer_bounds(load_property(data / entry["vnnlib"]).regions[0].box)
    outputs = evaluate(network, np.random.default_rng(0).uniform(lower, upper, (20, len(lower))))
    for kind in REFERENCES.keys() & entry.keys():
        bounds = Analyzer(load_certifier(REFERENCES[kind][0]), network).run(
            lower[None], upper[None]
        )
        if not ((bounds.lower - 1e-9 <= outputs) & (outputs <= bounds.upper + 1e-9)).all():
            raise AssertionError(f"a sampled output is outside the bounds on {entry['vnnlib']}")
        ours = np.concatenate([bounds.lower, bounds.upper])
        theirs = np.array([entry[kind]["lower"], entry[kind]["upper"]])
        if kind == "auto_lirpa_crown":
            yield kind, (np.ptp(ours, axis=0) / np.ptp(theirs, axis=0)).max()
        else:
            yield kind, np.abs(ours - theirs).max() / np.abs(theirs).max()


def main() -> None:
    data, found = Path(os.environ["FLOWCERT_BENCHMARKS"]), defaultdict(list)
    for entry in json.loads((data / "reference-bounds.json").read_text()):
        for kind, figure in figures(data, entry):
            found[kind].append(figure)
    for kind, values in found.items():
        print(f"{kind:18}{len(values):4} entries, worst {max(values):.3g}")
    if wrong := [kind for kind, (_, most) in REFERENCES.items() if not max(found[kind]) <= most]:
        sys.exit(f"Our bounds disagree with the reference: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
