"""A result as the object that `flowcert precondition --json` prints."""

from dataclasses import asdict
from typing import Any

import numpy as np

from flowcert_engine.preconditions.formats.stored import (
    Json,
    categories_json,
    constraints_json,
    numbers_json,
    region_json,
)
from flowcert_engine.preconditions.precondition import Region
from flowcert_engine.preconditions.regions.geometry import area, corners
from flowcert_engine.preconditions.regions.programs import Extent
from flowcert_engine.preconditions.results import (
    Admission,
    AnyResult,
    Cover,
    Derivation,
    Rules,
    Widening,
)

# A cover can have a million regions. Its export has them all.
MOST_LISTED_REGIONS = 1_000


def result_data(result: AnyResult) -> Json:
    problem = result.problem
    shared = {
        "postcondition": problem.postcondition.text,
        "input": None if problem.input is None else problem.input.tolist(),
        "names": list(problem.names),
        "categories": categories_json(result.problem.precondition(())),
        "constraints": None,
        "radius": None,
        "box": _box(problem.box),
        "seconds": result.seconds,
    }
    match result:
        case Derivation():
            return shared | _derivation(result)
        case Cover():
            return shared | _cover(result)
        case Rules():
            return shared | _rules(result)
        case Widening():
            return shared | _widening(result)
    witness = result.counterexample and asdict(result.counterexample)
    return shared | {"verdict": result.verdict.value, "counterexample": witness}


def _box(ends: Any) -> Json | None:
    if ends is None or np.isinf(ends).all():
        return None
    return {"lower": numbers_json(ends[0]), "upper": numbers_json(ends[1])}


def _derivation(result: Derivation) -> Json:
    region = result.region
    polygon = corners(region) if result.extent is Extent.FULL else None
    written = numbers_json if region.in_fractions else lambda values: [*map(float, values)]
    return {
        "constraints": constraints_json(region),
        "box": _box((region.lower, region.upper)),
        "radius": result.radius,
        "radius_l2": result.radius_l2,
        "extent": result.extent.value,
        "output": result.output.tolist(),
        "input_meets_postcondition": result.met,
        "input_is_member": result.member,
        "rows_before": result.rows,
        "minimal": result.minimal,
        "limit": result.limit,
        "function": {
            "weights": [numbers_json(row[:-1]) for row in result.function],
            "bias": numbers_json(result.function[:, -1]),
        },
        "inner_box": _box(result.inner_box),
        "influence": result.influence.tolist(),
        "vertices": polygon and [written(corner) for corner in polygon],
        "area": polygon and written([area(polygon)])[0],
        "further_regions": [region_json(each) for each in result.precondition.regions[1:]],
    }


def _cover(result: Cover) -> Json:
    listed = zip(result.precondition.regions[:MOST_LISTED_REGIONS], result.shares, strict=False)
    return {
        "safe": result.safe,
        "violating": result.violating,
        "open": result.open,
        "shares": "exact" if result.measured else "sampled",
        "finished": result.finished,
        "reason": result.doubt,
        "region_count": len(result.shares),
        "regions": [region_json(region) | {"share": share} for region, share in listed],
    }


def _rules(result: Rules) -> Json:
    regions, held = result.precondition.regions, result.holdout
    counts = zip(result.data.added, held.added if held else [None] * len(regions), strict=True)
    return {
        "data": _admission(result.data),
        "holdout": held and _admission(held),
        "finished": not result.stopped,
        "region_count": len(regions),
        "regions": [
            region_json(region) | {"rows": own, "holdout_rows": other}
            for region, (own, other) in zip(regions[:MOST_LISTED_REGIONS], counts, strict=False)
        ],
    }


def _admission(table: Admission) -> Json:
    keys = "rows", "meeting", "outside", "admitted", "share"
    return {key: getattr(table, key) for key in keys}


def _widening(result: Widening) -> Json:
    regions: tuple[Region, ...] = result.precondition.regions
    stated = region_json(regions[0], with_layers=False) if regions else {}
    return {
        "verdict": "holds" if regions else "unknown",
        "reason": result.reason,
        "box": _box((regions[0].lower, regions[0].upper)) if regions else None,
        "signs": stated.get("signs", []) if regions else None,
        "neurons": result.neurons,
        "scale": result.scale,
        "share": result.share,
        "shares": "sampled",
    }
