"""A network as a list of layers, each a flat vector of neurons.

A layer's position in the list is its `layer` number. The first is the input and the last the
output, both in ONNX's row-major order, and a layer reads only earlier ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.functions.declared import prelude
from flowcert_engine.network.functions.formula import Formula, X
from flowcert_engine.network.maps import LinearMap
from flowcert_engine.network.reals import Recipe, reals
from flowcert_engine.network.signature import Head, InputTensor, Label, input_names
from flowcert_language.operators import curved_layers


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    size: int

    @property
    def sources(self) -> tuple[int, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Term:
    """What one source layer adds to an affine layer.

    Where the true weights are not float64 numbers, as after folding a division, `error` bounds
    their distance from `weights` entry by entry, in a map of the same structure. `recipe` then
    gives them as fractions, if they are rational.
    """

    source: int
    weights: LinearMap
    error: LinearMap | None = None
    recipe: Recipe | None = None


@dataclass(frozen=True, eq=False)
class Affine:
    """The sum of its terms, which have distinct sources, and a bias within `bias_error`."""

    name: str
    terms: tuple[Term, ...]
    bias: Floats
    bias_error: Floats | None = None
    bias_recipe: Recipe | None = None

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(term.source for term in self.terms)

    @property
    def operator(self) -> str:
        return "Affine"


@dataclass(frozen=True, eq=False)
class Elementwise:
    """An operator of one or two inputs, such as `Relu` or `Neuron_add`, neuron by neuron.

    `slope` has one entry a neuron, for `LeakyRelu` alone. An operator that a program declares, and
    `Elementwise` itself, which is any function, come with their `formula`.
    """

    name: str
    operator: str
    sources: tuple[int, ...]
    size: int
    slope: Floats | None = None
    formula: Formula | None = None

    @cached_property
    def function(self) -> Formula:
        if self.formula is not None:
            return self.formula
        if self.slope is None:
            return prelude()[self.operator]
        return prelude()[self.operator].of(X, Formula("constant", data=reals(self.slope)))

    def take(self, neurons: Indices) -> "Elementwise":
        """The layer whose neuron i has the function of this one's neuron `neurons[i]`."""
        slope = None if self.slope is None else self.slope[neurons]
        formula = self.formula and self.formula.take(neurons)
        return replace(self, size=len(neurons), slope=slope, formula=formula)


@dataclass(frozen=True, eq=False)
class Pool:
    """`Maxpool`, `Minpool` or `Avgpool`: neuron i reads the neurons `windows[i]` of its source.

    A window of `Maxpool` or `Minpool` that padding cuts short repeats one of its neurons.
    """

    name: str
    operator: str
    source: int
    windows: Indices

    @property
    def size(self) -> int:
        return len(self.windows)

    @property
    def sources(self) -> tuple[int, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class InnerProduct:
    """Neuron i is the inner product of the neurons `windows[k][i]` of the two `sources[k]`."""

    name: str
    sources: tuple[int, int]
    windows: tuple[Indices, Indices]

    @property
    def size(self) -> int:
        return len(self.windows[0])

    @property
    def operator(self) -> str:
        return "Neuron_list_mult"

    def operands(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """From the sources' neurons [..., n], each neuron's two lists [..., size, length]."""
        return first[..., self.windows[0]], second[..., self.windows[1]]

    def value(self, first: Floats, second: Floats) -> Floats:
        return np.asarray(np.multiply(*self.operands(first, second)).sum(axis=-1))


Layer = Input | Affine | Elementwise | Pool | InnerProduct


@dataclass(frozen=True, eq=False)
class Network:
    """Layers are named after their ONNX nodes. `softmax` tells that a final one was left out.

    `inputs` and `heads` are as the model's file declares them, if there is one. `categories` has
    the values that the model encodes, by input. A string stands in X_i as its position there.
    The model cuts the `truncated` inputs to whole numbers, and the layers equal it only at those.
    """

    layers: tuple[Layer, ...]
    input_shape: tuple[int, ...]
    input_dtype: type[np.floating] = np.float64
    softmax: bool = False
    inputs: tuple[InputTensor, ...] = ()
    heads: tuple[Head, ...] = ()
    categories: Mapping[int, tuple[Label, ...]] = field(default_factory=dict)
    truncated: tuple[int, ...] = ()

    @property
    def input_tensors(self) -> tuple[tuple[int, ...], ...]:
        return tuple(each.shape for each in self.inputs)

    @property
    def output_tensors(self) -> tuple[tuple[int, ...], ...]:
        return tuple(each.shape for each in self.heads)

    @property
    def input_names(self) -> tuple[str, ...] | None:
        return input_names(self.inputs)

    @cached_property
    def integer_inputs(self) -> tuple[int, ...]:
        """The inputs that range over whole numbers."""
        typed = (i for each in self.inputs if each.dtype.kind != "f" for i in each.entries)
        return tuple(sorted({*typed, *self.truncated}))

    @cached_property
    def integer_limits(self) -> dict[int, tuple[int, int]]:
        """For each integer or Boolean input, the least and the greatest value that it holds."""
        typed = ((each, np.iinfo(each.dtype)) for each in self.inputs if each.dtype.kind in "iu")
        truths = {i: (0, 1) for each in self.inputs if each.dtype.kind == "b" for i in each.entries}
        return truths | {i: (held.min, held.max) for each, held in typed for i in each.entries}

    @cached_property
    def whole(self) -> Mask:
        """`integer_inputs` as a mask."""
        return np.isin(np.arange(self.input_size), self.integer_inputs)

    @cached_property
    def curved(self) -> list[int]:
        """The layers whose ranges matter to a later rule even where their signs are known."""
        layers = [([] if isinstance(e, Input) else [e.operator], e.sources) for e in self.layers]
        return sorted(curved_layers(layers))

    @property
    def input_size(self) -> int:
        return self.layers[0].size

    @property
    def output_size(self) -> int:
        return self.layers[-1].size
