"""The activation path of an input, and the linear conditions under which others take it too.

With each neuron held on the piece that the input selects, the network is affine. Substituting
layer by layer turns each neuron's condition into a row over the inputs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.forms import ExactForms, Forms
from flowcert_engine.network.functions.pieces import Piece, pieces
from flowcert_engine.network.graph import Affine, Elementwise, InnerProduct, Layer, Network, Pool
from flowcert_language.errors import InputError

F = TypeVar("F", Forms, ExactForms)

# Neurons times inputs: each takes a float in a layer's forms, and another in the path's rows.
LARGEST_PATH = 2**28
# Floats this close, as a share of a layer's largest, may be equal numbers rounded differently.
TIE = 2.0**-48


_CHOICES = ("Neuron_max", "Neuron_min", "Maxpool", "Minpool")
_LINEAR = ("Affine", "Neuron_add", "Avgpool")


@dataclass(frozen=True, eq=False)
class ActivationPath(Generic[F]):
    """An input takes the path if each guard is <= 0 there, or < 0 where `strict`.

    The network then equals `output`. Guard k says that neuron `neurons[k]` of layer `layers[k]` is
    in the state `states[k]`. Guards come in the order of the layers, and a `Relu` has just one.
    """

    guards: F
    strict: Mask
    layers: Indices
    neurons: Indices
    states: Any
    output: F


class _Guards(NamedTuple):
    forms: Any
    strict: Mask
    neurons: Indices
    states: Any


def trace_path(
    network: Network, x: Floats, magnitude: Floats, forced: Mapping[int, Indices] | None = None
) -> ActivationPath[Forms]:
    """The path of x, with errors that are bounded for the inputs of at most this `magnitude`.

    `forced[layer][i]`, unless it is -1, picks neuron i's piece whatever x does: for `Relu`, 0 is
    inactive and 1 is active.
    """
    require_piecewise_linear(network)
    with np.errstate(over="ignore", invalid="ignore"):
        path = _trace(network, x, Forms.of_input(magnitude), forced or {})
        for forms in (path.guards, path.output):
            if not np.isfinite(forms.matrix.sum() + forms.errors.sum()):
                raise InputError("The model overflows float64 on this input. Check both.")
    return path


def trace_exact_path(
    network: Network, x: Floats, forced: Mapping[int, Indices] | None = None
) -> ActivationPath[ExactForms]:
    """The same in fractions. Raises `exact.Irrational` where the true weights are not."""
    require_piecewise_linear(network)
    return _trace(network, x, ExactForms.of_input(network.input_size), forced or {})


def curved_layer(network: Network) -> Elementwise | InnerProduct | None:
    """The first layer that is not piecewise linear."""
    layers = (each for each in network.layers if isinstance(each, Elementwise | InnerProduct))
    unlisted = (each for each in layers if each.operator not in (*_CHOICES, *_LINEAR))
    return next((each for each in unlisted if not pieces_of(each)), None)


def pieces_of(layer: Layer) -> tuple[Piece, ...]:
    """Those of a piecewise-linear function of one input. Any other layer has none."""
    if isinstance(layer, Elementwise) and len(layer.sources) == 1:
        return pieces(layer.function) or ()
    return ()


def require_piecewise_linear(network: Network) -> None:
    if layer := curved_layer(network):
        raise InputError(
            f"Node '{layer.name}' ({layer.operator}) is not piecewise linear, so the model has no "
            "activation paths. Use `flowcert certify` to prove a property of it on a box."
        )
    neurons = sum(layer.size for layer in network.layers)
    if neurons * network.input_size > LARGEST_PATH:
        raise InputError(
            f"A path of {neurons:,} neurons over {network.input_size:,} inputs is past the limit "
            f"of {LARGEST_PATH:,} coefficients. Use `flowcert certify` on a box instead."
        )


def _trace(
    network: Network, x: Floats, inputs: F, forced: Mapping[int, Indices]
) -> ActivationPath[F]:
    none = np.empty(0, np.intp)
    forms, blocks = [inputs], [_Guards(inputs.take(none), none > 0, none, np.empty(0, object))]
    for number, layer in enumerate(network.layers[1:], 1):
        result, guards = _step(layer, forms, x, forced.get(number))
        forms.append(result)
        blocks.append(guards or blocks[0])
    return ActivationPath(
        guards=blocks[0].forms.joined([each.forms for each in blocks[1:]]),
        strict=np.concatenate([each.strict for each in blocks]),
        layers=np.repeat(np.arange(len(blocks)), [len(each.neurons) for each in blocks]),
        neurons=np.concatenate([each.neurons for each in blocks]),
        states=np.concatenate([each.states for each in blocks]),
        output=forms[-1],
    )


def _step(
    layer: Layer, forms: Sequence[F], x: Floats, forced: Indices | None
) -> tuple[F, _Guards | None]:
    if isinstance(layer, Affine):
        return forms[0].of_layer(layer, forms), None
    first, last = forms[layer.sources[0]], forms[layer.sources[-1]]
    if isinstance(layer, Pool):
        if layer.operator == "Avgpool":
            return _average(first, layer.windows), None
        return _choose(first, layer.windows, layer.operator == "Maxpool", x)
    assert isinstance(layer, Elementwise)
    if layer.operator == "Neuron_add":
        return first.plus(last), None
    if layer.operator in _CHOICES:
        pairs = np.arange(2 * layer.size).reshape(2, -1).T
        return _choose(first.joined([last]), pairs, layer.operator == "Neuron_max", x)
    return _activate(layer, first, x, forced)


def _activate(
    layer: Elementwise, source: F, x: Floats, forced: Indices | None
) -> tuple[F, _Guards]:
    found = pieces_of(layer)
    states, ends = np.array([each.state for each in found]), np.array([each.end for each in found])
    values = source.at(x)
    chosen = np.sum([(values > end).astype(bool) for end in ends[:-1].tolist()], axis=0)
    if forced is not None:
        chosen = np.where(forced < 0, chosen, forced)
    # A neuron is above the end of the piece before its own, and not above its own piece's end.
    neurons, upper = np.nonzero(np.column_stack([chosen > 0, chosen < len(found) - 1]))
    limits, signs = ends[chosen[neurons] - 1 + upper], 2.0 * upper - 1
    guards = _line(source if len(found) == 2 else source.take(neurons), signs, -signs * limits)
    on_each = [chosen == number for number in range(len(found))]
    slopes = np.select(on_each, [each.slope for each in found])
    result = _line(source, slopes, np.select(on_each, [each.offset for each in found]))
    return result, _Guards(guards, upper == 0, neurons, states.astype(object)[chosen[neurons]])


def _line(forms: F, slopes: Floats, offsets: Floats) -> F:
    scaled = forms.scaled(slopes)
    return scaled.shifted(offsets) if offsets.any() else scaled


def tie_step(size: int) -> Floats:
    """The direction that breaks ties: a little way along it, no guard of a pool is tight."""
    return np.random.default_rng(0).random(size)


def _choose(source: F, windows: Indices, largest: bool, x: Floats) -> tuple[F, _Guards]:
    """The extreme neuron of each window, and a guard against each of its rivals.

    Ties, as on an image's plain background, are all broken by one step from x. Breaking them one
    by one would give guards that contradict each other off a flat set.
    """
    sign, step = 1 if largest else -1, tie_step(len(x))
    values, ahead = (sign * source.at(point)[windows] for point in (x, x + step))
    best = values.max(axis=1, keepdims=True)
    tied = values >= (best if values.dtype == object else best - TIE * np.abs(values).max())
    places = np.where(tied, ahead, -math.inf).argmax(axis=1)
    winners = windows[np.arange(len(windows)), places]
    neurons, rivals = np.nonzero(windows != winners[:, None])
    ends = source.take(windows[neurons, rivals]), source.take(winners[neurons])
    low, high = ends if largest else ends[::-1]
    guards = low.plus(high.scaled(np.full(len(neurons), -1.0)))
    pairs = zip(places[neurons].tolist(), rivals.tolist(), strict=True)
    states = np.array([f"takes entry {place} over {rival}" for place, rival in pairs], object)
    return source.take(winners), _Guards(guards, np.zeros(len(neurons), bool), neurons, states)


def _average(source: F, windows: Indices) -> F:
    total = source.take(windows[:, 0])
    for column in windows.T[1:]:
        total = total.plus(source.take(column))
    return total.scaled(np.ones(len(windows)), windows.shape[1])
