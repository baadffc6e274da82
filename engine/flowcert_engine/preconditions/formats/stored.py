"""The JSON form of a precondition. A number stands for that float64 exactly, and any other
rational is a string such as "5/3"."""

import json
import math
import operator
import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.evidence import checked
from flowcert_engine.network.graph import Affine, Elementwise, Input, Layer, Network, Term
from flowcert_engine.network.maps import Sparse
from flowcert_engine.preconditions.precondition import Precondition, Region
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.signs import SignRegion
from flowcert_engine.properties.condition import Condition
from flowcert_engine.properties.property import Row
from flowcert_engine.typography import printable
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_text

FORMAT = "flowcert-precondition"
VERSION = 2
LARGEST_FILE = 1024 * MEGABYTE

Json = dict[str, Any]


def precondition_json(precondition: Precondition) -> Json:
    clauses = precondition.postcondition.clauses
    return {
        "format": FORMAT,
        "version": VERSION,
        "inputs": list(precondition.names),
        "shape": list(precondition.input_shape),
        "outputs": precondition.output_size,
        "postcondition": {
            "text": precondition.postcondition.text,
            "clauses": [[_row_json(row) for row in clause] for clause in clauses],
        },
        "categories": categories_json(precondition),
        "evidence": precondition.evidence,
        "regions": [region_json(region) for region in precondition.regions],
    }


def categories_json(precondition: Precondition) -> list[Json]:
    labels = precondition.labels
    return [
        {"input": i, "values": list(values), "labels": list(labels[i]) if i in labels else None}
        for i, values in precondition.categories.items()
    ]


def region_json(region: Region, with_layers: bool = True) -> Json:
    box = {"lower": numbers_json(region.lower), "upper": numbers_json(region.upper)}
    if isinstance(region, Polytope):
        return box | {"constraints": constraints_json(region)}
    columns = region.layers.tolist(), region.neurons.tolist(), region.positive, region.origins
    signs = [
        {"layer": layer, "neuron": neuron, "relation": ">=" if positive else "<=", "origin": origin}
        for layer, neuron, positive, origin in zip(*columns, strict=True)
    ]
    layers = (
        {"layers": [_layer_json(each) for each in region.network.layers[1:]]} if with_layers else {}
    )
    return box | {"signs": signs} | layers


def constraints_json(polytope: Polytope) -> list[Json]:
    columns = (
        polytope.coefficients,
        polytope.strict,
        numbers_json(polytope.bounds),
        polytope.origins,
    )
    return [
        {
            "coefficients": numbers_json(coefficients),
            "relation": "<" if strict else "<=",
            "bound": bound,
            "origin": origin,
        }
        for coefficients, strict, bound, origin in zip(*columns, strict=True)
    ]


def numbers_json(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return [value if math.isfinite(value) else None for value in (values + 0.0).tolist()]
    return [float(value) if float(value) == value else str(value) for value in values]


def _row_json(row: Row) -> Json:
    sides = {"inputs": row.inputs, "outputs": row.outputs}
    terms = {
        name: dict(zip(map(str, side), numbers_json(side.values()), strict=True))
        for name, side in sides.items()
    }
    return terms | {"relation": "<" if row.strict else "<=", "bound": numbers_json([row.bound])[0]}


def _layer_json(layer: Layer) -> Json:
    if not isinstance(layer, Affine):
        return {"operator": "Relu", "source": layer.sources[0]}
    terms = []
    for term in layer.terms:
        rows, columns, positions = term.weights.entries()
        terms.append(
            {
                "source": term.source,
                "rows": rows.tolist(),
                "columns": columns.tolist(),
                "weights": term.weights.values.ravel()[positions].tolist(),
                "errors": term.error and term.error.values.ravel()[positions].tolist(),
            }
        )
    errors = None if layer.bias_error is None else layer.bias_error.tolist()
    return {"operator": "Affine", "terms": terms, "bias": layer.bias.tolist(), "errors": errors}


def load_precondition(path: str | Path) -> Precondition:
    """Read a JSON export."""
    again = "Export it with `flowcert precondition ... --export FILE.json`."
    try:
        stored = json.loads(read_text(Path(path), LARGEST_FILE))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON precondition: {error}. {again}") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f"{path} is not an exported precondition. {again}")
    if stored.get("version") == 1:  # It has no categorical inputs.
        stored |= {"version": 2, "categories": []}
    if stored.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {stored.get('version')!r:.20}, and this Flowcert reads "
            f"versions up to {VERSION}. Update Flowcert, or export the precondition again."
        )
    try:
        names = tuple(map(printable, stored["inputs"]))
        clauses = stored["postcondition"]["clauses"]
        rows = tuple(tuple(map(_row, clause)) for clause in clauses)
        postcondition = Condition(rows, printable(stored["postcondition"]["text"]))
        regions = tuple(_region(region, len(names)) for region in stored["regions"])
        shape = tuple(map(int, stored["shape"]))
        if math.prod(shape) != len(names) or not names:
            raise ValueError("its shape and its inputs do not agree")
        return Precondition(
            regions,
            postcondition,
            names,
            shape,
            int(stored["outputs"]),
            *_categories(stored["categories"], len(names)),
            evidence=checked(stored.get("evidence")),
        )
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged: {cause}. {again}") from None


def _categories(
    stored: list[Json], size: int
) -> tuple[dict[int, tuple[int, ...]], dict[int, tuple[str, ...]]]:
    categories, labels = {}, {}
    for i, each in zip(_indices([x["input"] for x in stored], size).tolist(), stored, strict=True):
        categories[i] = tuple(map(operator.index, each["values"]))
        if each["labels"] is not None:
            labels[i] = tuple(map(str, each["labels"]))
            _indices(each["values"], len(labels[i]))
    return categories, labels


def _row(stored: Json) -> Row:
    inputs, outputs = (
        {int(k): _fraction(c) for k, c in stored[side].items()} for side in ("inputs", "outputs")
    )
    return Row(
        inputs, outputs, _fraction(stored["bound"]), {"<": True, "<=": False}[stored["relation"]]
    )


def _region(stored: Json, size: int) -> Region:
    lower, upper = (
        _floats([0.0 if end is None else end for end in stored[side]], size)
        + [far if end is None else 0 for end in stored[side]]
        for side, far in (("lower", -np.inf), ("upper", np.inf))
    )
    if "signs" in stored:
        return _sign_region(stored, lower, upper)
    rows = stored["constraints"]
    numbers = [[*row["coefficients"], row["bound"]] for row in rows]
    if any(len(row) != size + 1 for row in numbers):
        raise ValueError(f"a constraint does not have {size} coefficients")
    flat = [number for row in numbers for number in row]
    exact = any(type(number) is not float for number in flat)
    matrix = (
        np.array([_fraction(each) for each in flat], object) if exact else _floats(flat, len(flat))
    )
    matrix = matrix.reshape(len(rows), size + 1)
    strict = np.array([{"<": True, "<=": False}[row["relation"]] for row in rows], bool)
    origins = np.array([printable(row["origin"]) for row in rows], object)
    return Polytope(lower, upper, matrix[:, :-1], matrix[:, -1], strict, origins)


def _sign_region(stored: Json, lower: Floats, upper: Floats) -> SignRegion:
    layers: list[Layer] = [Input("input", len(lower))]
    for layer in stored["layers"]:
        layers.append({"Affine": _affine, "Relu": _relu}[layer["operator"]](layer, layers))
    signs = stored["signs"]
    numbers = _indices([sign["layer"] for sign in signs], len(layers))
    sizes = np.array([layer.size for layer in layers])
    return SignRegion(
        lower,
        upper,
        Network(tuple(layers), (len(lower),)),
        numbers,
        _indices([sign["neuron"] for sign in signs], sizes[numbers]),
        np.array([{">=": True, "<=": False}[sign["relation"]] for sign in signs], bool),
        tuple(printable(sign["origin"]) for sign in signs),
    )


def _relu(stored: Json, layers: list[Layer]) -> Layer:
    (source,) = _indices([stored["source"]], len(layers)).tolist()
    return Elementwise("", "Relu", (source,), layers[source].size)


def _affine(stored: Json, layers: list[Layer]) -> Layer:
    size, terms = len(stored["bias"]), []
    for term in stored["terms"]:
        (source,) = _indices([term["source"]], len(layers)).tolist()
        rows, columns = _indices(term["rows"], size), _indices(term["columns"], layers[source].size)
        if len(rows) != len(columns) or len(np.unique(rows * layers[source].size + columns)) < len(
            rows
        ):
            raise ValueError("a layer's entries do not pair up")
        weights = Sparse(
            _floats(term["weights"], len(rows)), rows, columns, size, layers[source].size
        )
        error = (
            None
            if term["errors"] is None
            else weights.with_values(np.abs(_floats(term["errors"], len(rows))))
        )
        terms.append(Term(source, weights, error))
    errors = None if stored["errors"] is None else np.abs(_floats(stored["errors"], size))
    return Affine("", tuple(terms), _floats(stored["bias"], size), errors)


def _fraction(stored: Any) -> Fraction:
    written = isinstance(stored, str) and re.fullmatch(r"-?\d+(/\d+)?", stored)
    if not (written or type(stored) in (int, float)) or not math.isfinite(Fraction(stored)):
        raise ValueError(f"{stored!r:.40} is not a number")
    return Fraction(stored)


def _floats(stored: list[Any], size: int) -> Floats:
    values = np.array(stored, float)
    if values.shape != (size,) or not np.isfinite(values).all():
        raise ValueError(f"a list does not have {size} finite numbers")
    return values


def _indices(stored: list[Any], limit: int | Indices) -> Indices:
    values = np.array(stored, np.intp)
    if values.ndim != 1 or ((values < 0) | (values >= limit)).any():
        raise ValueError("an index is out of range")
    return values
