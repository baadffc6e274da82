"""An evaluator that remembers how each value came about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from flowcert_language import program as p
from flowcert_language.interpreter.evaluator import Evaluator, Scope
from flowcert_language.interpreter.values import Value


@dataclass(eq=False)
class Step:
    """One evaluation of an expression. If that is the body of a function, `function` is it."""

    node: p.Expr
    scope: Scope
    parent: "Step | None"
    value: Value = False
    function: p.Function | None = None
    children: "list[Step]" = field(default_factory=list)
    applications: "list[Application]" = field(default_factory=list)

    def lineage(self) -> "list[Step]":
        """The steps from the rule's own expression down to this one."""
        steps = [self]
        while steps[-1].parent:
            steps.append(steps[-1].parent)
        return steps[::-1]

    def applied(self, callback: p.Callback) -> "Iterator[Application]":
        return (each for each in self.applications if each.callback is callback)


class Application(NamedTuple):
    """A built-in's call of a function that it was given."""

    callback: p.Callback
    supplied: tuple[Value, ...]
    body: Step


class Tracer(Evaluator):
    """`roots` are the steps of a rule's conditions and values. After an error, `current` failed."""

    def __init__(self, slopes: Sequence[Fraction] = (), shares: Sequence[Fraction] = ()) -> None:
        super().__init__(slopes, shares)
        self.roots: list[Step] = []
        self.traversals: list[Step] = []
        self.current: Step | None = None
        self._entering: p.Function | None = None

    def evaluate(self, node: p.Expr, scope: Scope) -> Value:
        parent = self.current
        step = Step(node, scope, parent, function=self._entering)
        (parent.children if parent else self.roots).append(step)
        self.current, self._entering = step, None
        step.value = super().evaluate(node, scope)
        self.current = parent
        if isinstance(node, p.Traverse):
            self.traversals.append(step)
        return step.value

    def call(self, function: p.Function, arguments: Sequence[Value]) -> Value:
        self._entering = function
        return super().call(function, arguments)

    def apply(self, callback: p.Callback, fixed: Sequence[Value], *supplied: Value) -> Value:
        value = super().apply(callback, fixed, *supplied)
        assert self.current
        self.current.applications.append(Application(callback, supplied, self.current.children[-1]))
        return value
