"""Every layer's fields as the arrays of an `.npz` file. docs/commands/bounds.md gives the keys."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from flowcert_engine.precision.snapshot import Snapshot
from flowcert_engine.runtime.values.numbers import Number, Truth
from flowcert_language.types import Scalar

VERSION = 1


def dump(state: Snapshot, evidence: dict[str, Any] | None) -> bytes:
    """No array holds objects, so the file opens without pickle."""
    layers = state.network.layers
    arrays: dict[str, Any] = {
        "version": VERSION,
        "evidence": json.dumps(evidence),
        "nodes": [each.name for each in layers],
        "operators": [getattr(each, "operator", "Input") for each in layers],
        "fields": [each.name for each in state.compiled.roles.fields],
    }
    for number in range(len(layers)):
        arrays |= {f"{number}/{key}": value for key, value in _layer(state, number)}
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def _layer(state: Snapshot, number: int) -> Iterator[tuple[str, Any]]:
    size = state.network.layers[number].size
    yield "range", state.ranges[number]
    for position, role in enumerate(state.compiled.roles.fields):
        value, key = state.fields[number][position], f"fields/{role.name}"
        if role.type in (Scalar.POLY, Scalar.SYM):
            linear = state.linear(number, position)
            yield f"{key}/constant", linear.constant
            for source in linear.form.blocks:
                matrix = linear.matrix(source).tocoo()
                name = f"{key}/{'noise' if source < 0 else 'layer'}{abs(source)}"
                yield f"{name}/places", matrix.coords
                yield f"{name}/coefficients", matrix.data
        elif isinstance(value, Number):
            yield key, value.spread(size).value
        elif isinstance(value, Truth) and role.type is Scalar.BOOL:
            yield key, np.broadcast_to(value.surely, size)
