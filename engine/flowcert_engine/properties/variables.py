"""The inputs and outputs that a VNN-LIB file declares, in version 1.0 or 2.0."""

import math
import re

from flowcert_engine.properties.property import Declared, Tensor
from flowcert_engine.properties.syntax import Form, Malformed, quoted

MOST_VARIABLES = 2**22

# Whether it is an output, and its number.
Variable = tuple[bool, int]

_SCALAR = re.compile(r"([XY])_(0|[1-9]\d{0,8})", re.ASCII)
_INDEXED = re.compile(r"([^\s\[]+)\s*(?:\[\s*((?:\d{1,9}\s*,\s*)*\d{1,9})?\s*\])?", re.ASCII)


class Variables:
    def __init__(self) -> None:
        self.sizes = [0, 0]  # Of the inputs and of the outputs.
        self._scalars: dict[str, Variable] = {}
        self._tensors: dict[str, Tensor] = {}
        self.networks: list[Declared] = []

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Network by network: the inputs, and then the outputs."""
        return tuple(sorted(self._tensors.values(), key=lambda x: (x.network, x.is_output)))

    def input_name(self, number: int) -> str:
        """As the file writes it."""
        for name, tensor in self._tensors.items():
            if not tensor.is_output and number < tensor.start + math.prod(tensor.shape):
                index, rest = [], number - tensor.start
                for size in reversed(tensor.shape):
                    index.append(rest % size)
                    rest //= size
                return f"{name}[{','.join(map(str, reversed(index)))}]"
        return f"X_{number}"

    def declare_scalar(self, form: Form) -> None:
        arguments = [Form()] if form[0] == "declare-fun" else []
        if len(form) < 3 or form[2:] not in ([*arguments, "Real"], [*arguments, "real"]):
            raise Malformed(
                form, "Only real variables are supported. Write `(declare-const X_0 Real)`."
            )
        match = _SCALAR.fullmatch(form[1]) if isinstance(form[1], str) else None
        if not match:
            raise Malformed(
                form,
                f"{quoted(form[1])} is not an input or an output. "
                "Name them X_0, X_1, ... and Y_0, Y_1, ..., in row-major order.",
            )
        if self._tensors:
            raise Malformed(form, "This mixes VNN-LIB 1.0 with 2.0. Declare it in the network.")
        is_output, number = self._scalars[match[0]] = match[1] == "Y", int(match[2])
        self._grow(form, is_output, number + 1)

    def declare_network(self, form: Form) -> None:
        if self._scalars:
            raise Malformed(form, "This mixes VNN-LIB 2.0 with 1.0. Remove the other declarations.")
        earlier = {each.name: each for each in self.networks}
        if len(form) < 2 or not isinstance(form[1], str) or form[1] in earlier:
            raise Malformed(form, "Write `(declare-network NAME ...)`, with a new name.")
        named, starts, likeness = [], list(self.sizes), None
        for part in form[2:]:
            match part:
                case ["declare-input" | "declare-output", *_] if isinstance(part, Form):
                    self._declare_tensor(part)
                    named += [part] if len(part) > 3 else []
                case ["equal-to" | "isomorphic-to", str(other)] if (
                    other in earlier and not likeness
                ):
                    likeness = part[0], earlier[other]
                case _:
                    raise Malformed(
                        part if isinstance(part, Form) else form,
                        "A network may declare inputs and outputs, and be `equal-to` or "
                        "`isomorphic-to` one earlier network. Remove the rest.",
                    )
        sizes = self.sizes[0] - starts[0], self.sizes[1] - starts[1]
        if earlier and not all((*sizes, *starts)):
            raise Malformed(form, "Each network needs an input and an output. Declare them.")
        # Networks that are isomorphic are told from any others by their models alone.
        same = likeness[1] if likeness and likeness[0] == "equal-to" else None
        self.networks.append(
            Declared(form[1], *sizes, (same.equal_to or same.name) if same else None)
        )
        for part in named:
            if sum(each[:1] == part[:1] for each in form[2:]) > 1:
                raise Malformed(
                    part,
                    "Several inputs or outputs are matched by order, not by name. "
                    "Remove the ONNX names, and declare them in the model's order.",
                )

    def _declare_tensor(self, form: Form) -> None:
        words = [each for each in form if isinstance(each, str)]
        typed = _INDEXED.fullmatch(words[2]) if len(words) == len(form) in (3, 4) else None
        if not typed or "[" not in words[2] or words[1] in self._tensors:
            raise Malformed(form, f"Write `({form[0]} NAME real [2,3])`, with a new name.")
        if typed[1].lower() != "real":
            raise Malformed(
                form,
                f"{quoted(words[1])} has type {quoted(typed[1])}, and a verdict is about the "
                "network over the reals. Declare it `real`.",
            )
        is_output, shape = form[0] == "declare-output", _integers(typed[2])
        start, network = self.sizes[is_output], len(self.networks)
        self._tensors[words[1]] = Tensor(words[1], is_output, start, shape, network)
        self._grow(form, is_output, self.sizes[is_output] + math.prod(shape))

    def _grow(self, form: Form, is_output: bool, size: int) -> None:
        if size > MOST_VARIABLES:
            raise Malformed(
                form, f"This passes the limit of {MOST_VARIABLES:,} variables. Check the number."
            )
        self.sizes[is_output] = max(self.sizes[is_output], size)

    def find(self, word: str, form: Form) -> Variable | None:
        if word in self._scalars:
            return self._scalars[word]
        match = _INDEXED.fullmatch(word) if self._tensors else None
        if not match or match[1] not in self._tensors:
            return None
        tensor, index = self._tensors[match[1]], _integers(match[2])
        shape = tensor.shape or (1,) * len(index)
        if len(index) != len(shape) or any(map(int.__ge__, index, shape)):
            raise Malformed(
                form, f"{quoted(word)} is outside the shape {list(tensor.shape)}. Check the index."
            )
        number = 0
        for position, size in zip(index, shape, strict=True):
            number = number * size + position
        return tensor.is_output, tensor.start + number


def _integers(listed: str | None) -> tuple[int, ...]:
    return tuple(map(int, listed.split(","))) if listed else ()
