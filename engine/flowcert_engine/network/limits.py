"""How large a model may be. Each limit is checked before the memory is taken."""

import math
from collections.abc import Iterable

from flowcert_language.files import MEGABYTE

MODEL_BYTES = 1024 * MEGABYTE  # Unpacked, with its external data.
NODES = 50_000
TENSOR_ENTRIES = 2**25  # In one tensor that the graph computes.
TOTAL_ENTRIES = 2**28  # In all of them together.
STEPS = 512  # Of all recurrent layers together.
UNROLLED_WEIGHTS = 2**26  # Their weights, counted once for each step.


class Unsupported(Exception):
    """Why a node cannot be imported, as a sentence that ends with what to do."""


def disputed(what: str, remedy: str) -> Unsupported:
    """A verdict about one reading would be false of the other."""
    return Unsupported(f"ONNX and onnxruntime read {what} differently. Export it with {remedy}.")


class Budget:
    """Counts the entries of the tensors that an import makes."""

    def __init__(self) -> None:
        self._spent = self._steps = self._unrolled = 0

    def reserve(self, shape: Iterable[int]) -> None:
        sizes = [int(size) for size in shape]
        if any(size < 0 for size in sizes):
            raise ValueError(f"the shape {sizes} has a negative size")
        # An empty tensor still has axes that get indexed.
        entries = math.prod(max(size, 1) for size in sizes)
        if entries > TENSOR_ENTRIES:
            raise Unsupported(
                f"It needs a tensor of {entries:,} entries, past the limit of {TENSOR_ENTRIES:,}. "
                "Check its shapes, or use a smaller model."
            )
        self.spend(entries)

    def unroll(self, steps: int, weights: int) -> None:
        self._steps += steps
        self._unrolled += steps * weights
        for count, limit, what in (
            (self._steps, STEPS, "steps"),
            (self._unrolled, UNROLLED_WEIGHTS, "weights"),
        ):
            if count > limit:
                raise Unsupported(
                    f"Unrolled, the recurrent layers have {count:,} {what}, past the limit of "
                    f"{limit:,}. Export the model for a shorter sequence."
                )

    def spend(self, entries: int) -> None:
        self._spent += entries
        if self._spent > TOTAL_ENTRIES:
            raise Unsupported(
                f"With it the model's tensors pass the limit of {TOTAL_ENTRIES:,} entries in all. "
                "Use a smaller model."
            )
