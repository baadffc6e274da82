"""Tensors that need no layer of their own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.reals import Reals, reals


@dataclass(frozen=True, eq=False)
class View:
    """A tensor whose entry i is `scale[i] * (neuron index[i] of layer source) + shift[i]`.

    Where the index is -1 the entry is the shift alone. A scale or a shift is one number or has the
    tensor's shape. Reshaping, slicing, padding and normalising only make another view, which the
    next layer absorbs; none of them changes what interval bounds give.
    """

    source: int
    index: Indices
    scale: Reals = field(default_factory=lambda: reals(1))
    shift: Reals = field(default_factory=lambda: reals(0))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def size(self) -> int:
        return self.index.size

    @property
    def is_plain(self) -> bool:
        """Whether each entry is a neuron as it stands."""
        return self.scale.equals(1) and self.shift.equals(0) and bool(np.all(self.index >= 0))

    def repeats(self) -> bool:
        """Whether some neuron stands in more than one entry."""
        return bool(np.bincount(self.index[self.index >= 0], minlength=1).max() > 1)

    def rearranged(self, move: Callable[[Indices], Indices]) -> "View":
        """After a function that only moves, repeats or drops entries."""
        if self.scale.shape == self.shift.shape == ():
            return replace(self, index=np.asarray(move(self.index)))
        order = np.asarray(move(np.arange(self.size).reshape(self.shape)))
        scale, shift = (x.take(order) if x.shape else x for x in (self.scale, self.shift))
        return View(self.source, np.asarray(self.index.ravel()[order]), scale, shift)

    def reshape(self, *shape: int) -> "View":
        return self.rearranged(lambda index: index.reshape(shape))

    def take(self, positions: Indices) -> "View":
        """The entries at these positions of the flattened tensor."""
        return self.rearranged(lambda index: index.ravel()[positions])

    def take_or_zero(self, positions: Indices) -> "View":
        """As `take`, with zero where a position is -1."""
        index = np.where(positions >= 0, self.index.ravel()[positions], -1)
        taken = replace(self.take(positions), index=index)
        return replace(taken, shift=taken._fitted(self.flat_shift().take(positions)))

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        return self if shape == self.shape else self.rearranged(lambda x: np.broadcast_to(x, shape))

    def flat_scale(self) -> Reals:
        return self.scale.broadcast(self.shape).reshape(-1)

    def flat_shift(self) -> Reals:
        return self.shift.broadcast(self.shape).reshape(-1)

    def __neg__(self) -> "View":
        return replace(self, scale=-self.scale, shift=-self.shift)

    def __add__(self, constant: Reals) -> "View":
        view = self._against(constant)
        return replace(view, shift=view._fitted(view.shift + constant))

    def __sub__(self, constant: Reals) -> "View":
        return self + -constant

    def __mul__(self, constant: Reals) -> "View":
        view = self._against(constant)
        return view._with(view.scale * constant, view.shift * constant)

    def __truediv__(self, constant: Reals) -> "View":
        view = self._against(constant)
        return view._with(view.scale / constant, view.shift / constant)

    def _against(self, constant: Reals) -> "View":
        return self.broadcast(np.broadcast_shapes(self.shape, constant.shape))

    def _with(self, scale: Reals, shift: Reals) -> "View":
        return replace(self, scale=self._fitted(scale), shift=self._fitted(shift))

    def _fitted(self, numbers: Reals) -> Reals:
        if numbers.equals(0):
            return reals(0)
        return numbers.reshape() if numbers.value.size == 1 else numbers.broadcast(self.shape)
