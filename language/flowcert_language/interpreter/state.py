"""The concrete situation in which one rule runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from flowcert_language.interpreter.values import Neuron, Value, Variable, variables


@dataclass(frozen=True, eq=False)
class State:
    """`operands` maps `prev` and the like to a neuron, or to a tuple of them, which may repeat.

    Further neurons and the stored noise symbols are those that fields mention. `slopes` are the
    values of the free slopes in the order of first use; the last one stands for all later ones.
    `shares`, from 0 to 1, likewise place each `free` in its range. With `rounds`, every traversal
    stops after that many at the latest.
    """

    curr: Neuron
    operands: Mapping[str, Neuron | tuple[Neuron, ...]]
    slopes: tuple[Fraction, ...] = ()
    shares: tuple[Fraction, ...] = ()
    rounds: int | None = None

    @property
    def scope(self) -> dict[str, Value]:
        return {"curr": self.curr, **self.operands}

    def variables(self) -> list[Variable]:
        """Every neuron and stored symbol, once: the operands, `curr`, then what fields mention."""
        found = list(dict.fromkeys(variables(*self.operands.values(), self.curr)))
        seen = set(found)
        for each in found:
            if isinstance(each, Neuron):
                mentioned = variables(*each.fields.values(), *each.metadata.values())
                new = [other for other in dict.fromkeys(mentioned) if other not in seen]
                seen.update(new)
                found += new
        return found

    def neurons(self) -> list[Neuron]:
        return [each for each in self.variables() if isinstance(each, Neuron)]
