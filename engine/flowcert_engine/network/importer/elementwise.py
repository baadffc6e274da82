"""Nodes that apply a function entry by entry, for which the `Elementwise` rule is.

A computed truth is the number 1 or 0.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from flowcert_engine.network.chains import Chains
from flowcert_engine.network.functions.declared import prelude
from flowcert_engine.network.functions.formula import (
    Formula,
    X,
    call,
    constant,
    maximum,
    minimum,
    select,
)
from flowcert_engine.network.importer import arithmetic, constants, moves
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, finite, real
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.views import View
from flowcert_engine.numerics.intervals import around
from flowcert_engine.numerics.rounding import add_up

LARGEST_POWER = 64
_TRUTH = np.dtype(bool)
_HALF_OF_PI = Reals(np.asarray(math.pi / 2), np.asarray(2.0**-52))
_ROOT_OF_TWO_OVER_PI = Reals(np.asarray(math.sqrt(2 / math.pi)), np.asarray(2.0**-51))


def applied(node: OnnxNode, formula: Formula, x: View | Reals) -> Value:
    if isinstance(x, View):
        return node.builder.apply(formula, x)
    flat = x.reshape(-1)
    lower, upper = formula.enclose(around(flat.value, flat.radius))
    middle = lower + (upper - lower) / 2
    radius = np.maximum(add_up(upper, -middle), add_up(middle, -lower))
    return finite(Reals(middle, radius if radius.any() else None)).reshape(*x.shape)


def _of_one_input(make: Callable[[OnnxNode], Formula], node: OnnxNode) -> Value:
    return applied(node, make(node), node.real(0))


def _by_entry(numbers: Reals, shape: tuple[int, ...]) -> Formula:
    return constant(
        numbers.reshape() if numbers.value.size == 1 else numbers.broadcast(shape).reshape(-1)
    )


def _broadcast(node: OnnxNode) -> tuple[list[View | Reals], tuple[int, ...]]:
    values = [real(each) for each in node.values()]
    shape = np.broadcast_shapes(*(each.shape for each in values))
    node.builder.budget.reserve(shape)
    return [each.broadcast(shape) if isinstance(each, View) else each for each in values], shape


def _exponential_unit(alpha: Reals, stretch: Reals | None = None) -> Formula:
    left = minimum(X, 0) if stretch is None else minimum(X, 0) * (reals(1) / stretch)
    return maximum(X, 0) + (call("exp", left) - 1) * alpha


def _selu(node: OnnxNode) -> Formula:
    alpha = node.numbers("alpha", 1.6732632423543772)
    return _exponential_unit(alpha) * node.numbers("gamma", 1.0507009873554805)


def _celu(node: OnnxNode) -> Formula:
    alpha = node.numbers("alpha", 1.0)
    return _exponential_unit(alpha, alpha)


def _gelu_by_tanh(node: OnnxNode) -> Formula:
    """(1 + tanh(y)) / 2 is sigma(2 y), which keeps its digits on the left."""
    inner = X * (X * X * Fraction(44715, 10**6) + 1) * _ROOT_OF_TWO_OVER_PI
    return X * call("sigma", 2 * inner)


def _gelu(node: OnnxNode) -> Formula:
    way = node.attribute("approximate", "none")
    if way not in ("none", "tanh"):
        raise ValueError(f"there is no approximation {way!r}")
    return _gelu_by_tanh(node) if way == "tanh" else prelude()["Gelu"]


def _fast_gelu(node: OnnxNode) -> Value:
    x = arithmetic.add(node, node.value(0), node.value(1)) if node.has(1) else node.value(0)
    return applied(node, _gelu_by_tanh(node), real(x))


def _swish(default: float, node: OnnxNode) -> Formula:
    return X * call("sigma", X * node.numbers("alpha", default))


def _shrink(node: OnnxNode) -> Formula:
    bias, limit = node.numbers("bias", 0.0), node.numbers("lambd", 0.5)
    return select(call("<", X, -limit), X + bias, select(call("<", limit, X), X - bias, 0))


_FUNCTIONS: Mapping[str, Callable[[OnnxNode], Formula]] = {
    "Acos": lambda _: -call("asin", X) + _HALF_OF_PI,
    "Acosh": lambda _: call("log", X + call("sqrt", (X - 1) * (X + 1))),
    "Asin": lambda _: call("asin", X),
    "Asinh": lambda _: call("asinh", X),
    "Atan": lambda _: call("atan", X),
    "Atanh": lambda _: (call("log", 1 + X) - call("log", 1 - X)) / 2,
    "Ceil": lambda _: -call("floor", -X),
    "Celu": _celu,
    "Cos": lambda _: call("cos", X),
    "Cosh": lambda _: (call("exp", X) + call("exp", -X)) / 2,
    "Elu": lambda node: _exponential_unit(node.numbers("alpha", 1.0)),
    "Erf": lambda _: call("erf", X),
    "Exp": lambda _: call("exp", X),
    "Floor": lambda _: call("floor", X),
    "Gelu": _gelu,
    "Log": lambda _: call("log", X),
    "Reciprocal": lambda _: 1 / X,
    "Round": lambda _: call("round", X),
    "Selu": _selu,
    "Shrink": _shrink,
    "Sign": lambda _: call("<", 0, X) - call("<", X, 0),
    "Sin": lambda _: call("sin", X),
    "Sinh": lambda _: (call("exp", X) - call("exp", -X)) / 2,
    "Sqrt": lambda _: call("sqrt", X),
    "Swish": partial(_swish, 1.0),
    "Tan": lambda _: call("sin", X) / call("cos", X),
    "ThresholdedRelu": lambda node: select(call("<", node.numbers("alpha", 1.0), X), X, 0),
    "com.microsoft.Gelu": lambda _: prelude()["Gelu"],
    "com.microsoft.QuickGelu": partial(_swish, 1.702),
}


def power(node: OnnxNode) -> Value:
    if node.dtypes[0] is None or node.dtypes[0].kind != "f":
        raise Unsupported("It takes a power of computed integers. Export it on floats.")
    (base, exponent), shape = _broadcast(node)
    if isinstance(exponent, View):
        logarithm = applied(node, call("log", X), base)
        product = arithmetic.multiply(node, exponent, logarithm)
        return applied(node, call("exp", X), real(product))
    exponents = np.broadcast_to(node.array(1), shape).ravel().astype(float)
    first, *others = np.unique(exponents).tolist()
    if len(others) >= LARGEST_POWER:
        return applied(node, call("power", X, reals(exponents)), base)
    formula = _power_of(first)
    for each in others:
        formula = select(constant(reals(exponents == each)), _power_of(each), formula)
    return applied(node, formula, base)


def _power_of(exponent: float) -> Formula:
    """A whole power takes a negative base too."""
    if exponent % 1:
        return call("sqrt", X) if exponent == 0.5 else call("power", X, exponent)
    if abs(exponent) > LARGEST_POWER:
        raise Unsupported(f"Its exponent is past the limit of {LARGEST_POWER}. Use a smaller one.")
    if exponent < 0:
        return 1 / _power_of(-exponent)
    if exponent < 2:
        return X if exponent else X * 0 + 1
    half = _power_of(exponent // 2)
    return half * half * X if exponent % 2 else half * half


def compare(symbol: str, swapped: bool, node: OnnxNode) -> Value:
    operands, shape = _broadcast(node)
    a, b = operands[::-1] if swapped else operands
    node.dtype = _TRUTH
    if isinstance(b, Reals):
        return applied(node, call(symbol, X, _by_entry(b, shape)), a)
    if isinstance(a, Reals):
        return applied(node, call(symbol, _by_entry(a, shape), X), b)
    return applied(node, call(symbol, X, 0), node.builder.add([a, -b]))


def connect(node: OnnxNode) -> Value:
    values, _ = _broadcast(node)
    if node.operator == "Not":
        result: Value = -values[0] + reals(1)
    elif node.operator == "Xor":
        result = applied(node, call("abs", X), real(arithmetic.subtract(node, *values)))
    else:
        result = arithmetic.extreme(node.operator == "Or", node, *values)
    node.dtype = _TRUTH
    return result


def where(node: OnnxNode) -> Value:
    """One function if all its inputs depend on one value, and else c a + (1 - c) b."""
    if not isinstance(node.value(0), View):
        return moves.where(node)
    (truth, a, b), shape = _broadcast(node)
    assert isinstance(truth, View)
    node.dtype = node.dtype or node.dtypes[1] or node.dtypes[2]
    views = [each for each in (truth, a, b) if isinstance(each, View)]
    branches = (
        Formula("input", data=views.index(each))
        if isinstance(each, View)
        else _by_entry(each, shape)
        for each in (a, b)
    )
    builder = node.builder
    trial = builder.elementwise("Where", *views, formula=call("select", X, *branches))
    chain = next(Chains(builder.layers).ending_at(trial.source, 1), None)
    if chain is None:
        parts = arithmetic.multiply(node, truth, a), arithmetic.multiply(node, -truth + reals(1), b)
        return arithmetic.add(node, *parts)
    tap = chain.inputs[0]
    whole = builder.apply(select(*chain.function.args), View(tap.layer, tap.neurons))
    return whole.rearranged(lambda index: index[trial.index])


def _if_computed(own: Handler, on_constants: Handler | None, node: OnnxNode) -> Any:
    is_computed = any(isinstance(each, View) for each in node.inputs)
    return own(node) if is_computed or on_constants is None else on_constants(node)


_OWN: Mapping[str, Handler] = {
    **{name: partial(_of_one_input, make) for name, make in _FUNCTIONS.items()},
    **dict.fromkeys(("And", "Not", "Or", "Xor"), connect),
    "Equal": partial(compare, "==", False),
    "Greater": partial(compare, "<", True),
    "GreaterOrEqual": partial(compare, "<=", True),
    "Less": partial(compare, "<", False),
    "LessOrEqual": partial(compare, "<=", False),
    "Pow": power,
    "com.microsoft.FastGelu": _fast_gelu,
}
HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        **{
            name: partial(_if_computed, own, constants.HANDLERS.get(name))
            for name, own in _OWN.items()
        },
        "Where": where,
    }
)
