"""What a rule reads on each kind of layer: its operands, and the metadata of `curr`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.graph import Affine, Elementwise, InnerProduct, Layer, Network, Pool
from flowcert_engine.network.layout import Image, as_convolution, cone_of_influence, images_of
from flowcert_engine.network.maps import Convolution
from flowcert_engine.numerics.rounding import gamma
from flowcert_engine.runtime.blocks.kinds import DROPPED_SHARE, Sparse, offsets
from flowcert_engine.runtime.blocks.weights import Shared, Weights
from flowcert_engine.runtime.rules import lists
from flowcert_engine.runtime.rules.frames import Frame
from flowcert_engine.runtime.values import forms
from flowcert_engine.runtime.values.affine import AffineForms
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.kinds import Items, Value, Variables, as_form
from flowcert_engine.runtime.values.numbers import ZERO, Number
from flowcert_engine.runtime.values.space import Rows
from flowcert_language.operators import reversed_inputs

# A pool as a convolution joins every two channels, mostly by zeros, which pays up to this size.
POOL_TAPS = 2**18


@dataclass(frozen=True, eq=False)
class LayerStep:
    """The rule for `operator` sets the fields of `layer`.

    Its neurons may make an `image`. Nothing that is asked for depends on those outside the `cone`.
    """

    layer: int
    operator: str
    image: Image | None = field(default=None, kw_only=True)
    cone: Mask | None = field(default=None, kw_only=True)

    @property
    def shared(self) -> Iterable[Weights]:
        """The weights that its forms may hold."""
        return ()

    @property
    def neurons(self) -> Mask | None:
        """Those that the rule is for, if it is not for all."""
        return None

    @property
    def list_entries(self) -> int:
        """About how many numbers one neuron's lists hold."""
        return 1

    def read(self, name: str, frame: Frame) -> Value:
        raise KeyError(name)

    def total(self, reduction: str, frame: Frame) -> Form | None:
        """The `sum` or `avg` of `prev`, if that is known without spelling out the list."""
        return None

    def _own(self, frame: Frame) -> Indices:
        """Each row's place in the layer."""
        grid = frame.space.grid(self.layer)
        return grid.variable if frame.cells is grid.cells else grid.variable[frame.cells]


@dataclass(frozen=True, eq=False)
class InputStep(LayerStep):
    lower: Floats
    upper: Floats

    def read(self, name: str, frame: Frame) -> Value:
        return Number((self.lower if name == "lower" else self.upper).reshape(-1)[frame.cells])


@dataclass(frozen=True, eq=False)
class ElementwiseStep(LayerStep):
    """`operands` are the layers that `prev`, or `prev_0` and `prev_1`, stand in."""

    operands: tuple[int, ...]
    slope: Floats | None = None

    def read(self, name: str, frame: Frame) -> Value:
        if name == "slope" and self.slope is not None:
            return Number(self.slope[self._own(frame)])
        return Variables(self.operands[name == "prev_1"], frame.cells)


@dataclass(frozen=True, eq=False)
class WindowStep(LayerStep):
    """Each list operand has a layer, and for each neuron a row of places in it, padded with -1."""

    operands: dict[str, tuple[int, Indices]]

    @property
    def neurons(self) -> Mask | None:
        present: Mask = next(iter(self.operands.values()))[1][:, 0] >= 0
        return None if present.all() else present

    @property
    def list_entries(self) -> int:
        return sum(places.shape[1] ** 2 for _, places in self.operands.values())

    def read(self, name: str, frame: Frame) -> Value:
        source, windows = self.operands[name]
        places = windows[self._own(frame)]
        cells = (frame.box[:, None] * frame.space.sizes[source] + places)[places >= 0]
        return Items(offsets((places >= 0).sum(axis=1)), Variables(source, cells))


@dataclass(frozen=True, eq=False)
class SlidingStep(WindowStep):
    """A pool whose windows slide over an image, so that their mean is a convolution."""

    summing: Convolution

    @cached_property
    def _weights(self) -> dict[str, Weights]:
        averaging = self.summing.with_values(self.summing.values / self.summing.fan_in)
        return {"sum": Weights(self.summing), "avg": Weights(averaging)}

    @property
    def shared(self) -> Iterable[Weights]:
        return self._weights.values()

    def total(self, reduction: str, frame: Frame) -> Form | None:
        if reduction not in self._weights:
            return None
        blocks = {self.operands["prev"][0]: Shared(self._weights[reduction], frame.cells)}
        if reduction == "sum" or self.summing.fan_in.bit_count() == 1:
            return Form(ZERO, blocks)
        error = gamma(1) * forms.term_sizes(blocks, frame) + frame.space.underflow
        return Form(forms.widened(ZERO, error), blocks)


@dataclass(frozen=True, eq=False)
class AffineStep(LayerStep):
    affine: AffineForms

    @property
    def shared(self) -> Iterable[Weights]:
        return self.affine.weights.values()

    @property
    def list_entries(self) -> int:
        return max(1, sum(each.map.fan_in for each in self.shared))

    def read(self, name: str, frame: Frame) -> Value:
        if name == "weighted":
            return Form(ZERO, self.affine.blocks(frame.cells))
        if name == "bias":
            bias, whole = self.affine.bias(frame.space), frame.space.grid(self.layer).cells
            return bias if frame.cells is whole else bias.take(frame.cells)
        parts, own = [], self._own(frame)
        for source, weights in self.affine.weights.items():
            rows = weights.listed.take(own)
            neurons = Variables(source, frame.box[rows.rows] * rows.size + rows.columns)
            parts.append(Items(rows.starts, neurons if name == "prev" else Number(rows.values)))
        # Proofs take `prev` to have an entry, so a neuron with none weighs the first input by zero.
        bare = sum((each.lengths for each in parts), np.zeros(len(frame), np.intp)) == 0
        if bare.any():
            first = Variables(0, frame.box[bare] * frame.space.sizes[0])
            parts.append(Items(offsets(bare * 1), first if name == "prev" else ZERO))
        return lists.joined(parts, frame)


@dataclass(frozen=True, eq=False)
class EquationsStep(LayerStep):
    """`rev_Affine`: each output that a neuron feeds gives an equation, solved for that neuron."""

    forward: AffineStep

    @cached_property
    def _readers(self) -> Sparse:
        """For each neuron, its weights that are not zero, by output."""
        rows = self.forward.affine.weights[self.layer].listed.to_sparse()
        order = np.argsort(rows.columns, kind="stable")
        starts = offsets(np.bincount(rows.columns, minlength=rows.size))
        return Sparse(rows.values[order], rows.rows[order], starts, rows.count)

    @property
    def neurons(self) -> Mask | None:
        return np.diff(self._readers.starts) > 0

    @property
    def list_entries(self) -> int:
        return max(1, self._readers.width) * self.forward.list_entries

    def read(self, name: str, frame: Frame) -> Value:
        readers = self._readers.take(self._own(frame))
        at = Rows(frame.space, frame.box[readers.rows])
        outputs = Variables(self.forward.layer, at.box * readers.size + readers.columns)
        if name == "prev":
            return Items(readers.starts, outputs)
        blocks = self.forward.affine.blocks(outputs.cells)
        others = blocks[self.layer].explicit().to_sparse()
        own = others.columns == self._own(frame)[readers.rows][others.rows]
        blocks[self.layer] = others.where(~own).compact()
        rest = forms.negate(Form(self.forward.affine.bias(at.space).take(outputs.cells), blocks))
        solved = forms.add(as_form(outputs, frame.space), rest, at)
        return Items(readers.starts, forms.divide(solved, Number(readers.values), at))


def layer_metadata(network: Network, layer: int) -> dict[str, int]:
    """What all the neurons of a layer share."""
    last = layer == len(network.layers) - 1
    return {"layer": layer, "last_layer": int(last), "curved": int(layer in network.curved)}


def forward_steps(network: Network, outputs_only: bool) -> Iterator[LayerStep]:
    """With `outputs_only`, a step has a cone if that leaves out enough of its layer."""
    images = images_of(network)
    cones = cone_of_influence(network) if outputs_only else None
    for number, layer in enumerate(network.layers[1:], 1):
        step = forward_step(number, layer, images[layer.sources[0]] if layer.sources else None)
        narrow = cones[number] if cones and cones[number].mean() < 1 - DROPPED_SHARE else None
        yield replace(step, image=images[number], cone=narrow)


def forward_step(number: int, layer: Layer, read: Image | None = None) -> LayerStep:
    """`read` is the image that the layer's source makes."""
    match layer:
        case Affine():
            return AffineStep(number, layer.operator, AffineForms(layer))
        case InnerProduct():
            first, second = zip(layer.sources, layer.windows, strict=True)
            return WindowStep(number, layer.operator, {"prev_0": first, "prev_1": second})
        case Pool():
            operands = {"prev": (layer.source, layer.windows)}
            small = read and read[0] ** 2 * layer.windows.shape[1] <= POOL_TAPS
            if read and small and (summing := as_convolution(layer, read)):
                return SlidingStep(number, layer.operator, operands, summing)
            return WindowStep(number, layer.operator, operands)
    assert isinstance(layer, Elementwise)
    return ElementwiseStep(number, layer.operator, layer.sources, layer.slope)


def backward_steps(forward: LayerStep, sizes: list[int]) -> Iterator[LayerStep]:
    """The steps that tighten a layer's inputs from the layer."""
    operator, output = f"rev_{forward.operator}", forward.layer
    if isinstance(forward, AffineStep):
        yield from (EquationsStep(source, operator, forward) for source in forward.affine.weights)
    elif isinstance(forward, ElementwiseStep):
        for k in reversed_inputs(forward.operator, len(forward.operands)):
            others = forward.operands[:k] + forward.operands[k + 1 :]
            yield ElementwiseStep(forward.operands[k], operator, (output, *others))
    elif isinstance(forward, WindowStep) and "prev" in forward.operands:
        source, windows = forward.operands["prev"]
        for outputs, mates in _memberships(windows, sizes[source]):
            operands = {"prev": (output, outputs), "curr_list": (source, mates)}
            yield WindowStep(source, operator, operands)


def _memberships(windows: Indices, size: int) -> Iterator[tuple[Indices, Indices]]:
    """Each neuron's first window and the rest of that window, then its second, and so on."""
    owners = np.arange(len(windows))[:, None]
    neurons, outputs = np.divmod(np.unique(windows * len(windows) + owners), len(windows))
    turns = np.arange(len(neurons)) - np.searchsorted(neurons, neurons)
    for turn in range(int(turns.max()) + 1):
        output = np.full(size, -1)
        output[neurons[turns == turn]] = outputs[turns == turn]
        mates = windows[output]
        yield output[:, None], np.where(mates == np.arange(size)[:, None], -1, mates)
