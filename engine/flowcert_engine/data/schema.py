"""What a model expects of a table."""

import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.data.spreadsheet import plain_number
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.network.signature import Head
from flowcert_engine.properties.classes import class_heads, class_scores
from flowcert_language.errors import InputError

LABEL_NAMES = ("label", "labels", "class", "target", "targets", "digit", "category", "ytrue")
INDEX_NAMES = ("", "id", "ids", "idx", "index", "indices", "row", "sample", "unnamed0")


@dataclass(frozen=True, eq=False)
class Schema:
    """A regressor has no `classes`. An input with `categories` of text is a position in them.

    `predict` gives the outputs, or the classes' scores. `weights` gives one size for each input.
    """

    shape: tuple[int, ...]
    names: Sequence[str] | None = None
    classes: Sequence[int | str] = ()
    categories: Mapping[int, Sequence[object]] = field(default_factory=dict)
    predict: Callable[[Floats], Floats] | None = None
    weights: Callable[[], Floats] | None = None

    @classmethod
    def of(
        cls, network: Network, names: Sequence[str] | None = None, head: Head | None = None
    ) -> Self:
        heads = [head] if head else class_heads(network)
        classes = heads[0].classes if len(heads) == 1 else ()
        own, predict = (
            network.input_names,
            partial(_predicted, network, heads[0] if classes else None),
        )
        named = own if names is None else tuple(names)
        if named is not None and len(named) != network.input_size:
            raise InputError(
                f"The model has {network.input_size} inputs, and the names given number "
                f"{len(named)}. Give one for each, separated by commas."
            )
        if own and named and named != own and sorted(named) == sorted(own):
            raise InputError("The names are the model's own in another order. Leave them out.")
        weights = partial(_weights, network)
        return cls(network.input_shape, named, classes, network.categories, predict, weights)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def texts_of(self, input: int) -> "Schema | None":
        """For an input that holds text, with its values as the classes."""
        values = self.categories.get(input, ())
        is_text = any(isinstance(value, str) for value in values)
        return Schema((), classes=list(map(str, values))) if is_text else None

    def class_of(self, label: object) -> int:
        """The position of a label among the classes, or -1."""
        text = str(label).strip()
        if text not in self._positions and (number := plain_number(text, ".")):
            text = str(float(number)).removesuffix(".0")  # numpy writes 1.000e+00.
        return self._positions.get(text, self._positions.get(_folded(text), -1))

    @cached_property
    def _positions(self) -> dict[str, int]:
        exact = {str(label).removesuffix(".0"): k for k, label in enumerate(self.classes)}
        truths = {"false": 0, "true": 1} if list(exact) == ["0", "1"] else {}
        return truths | {_folded(label): k for label, k in exact.items()} | exact


def _predicted(network: Network, head: Head | None, x: Floats) -> Floats:
    outputs = evaluate(network, x)
    return outputs if head is None else class_scores(head, outputs)


def _weights(network: Network) -> Floats:
    """In the layers that read the inputs. A scaler that is folded into them shows here."""
    layers = (layer for layer in network.layers if isinstance(layer, Affine))
    maps = (term.weights.absolute() for each in layers for term in each.terms if term.source == 0)
    sums = (each.apply_transposed(np.ones((1, each.shape[0])))[0] for each in maps)
    return sum(sums, np.zeros(network.input_size))


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()
