"""What has to be shown of a rule, and what may be assumed on the way."""

from dataclasses import dataclass
from enum import Enum

from flowcert_language.soundness.symbolic.terms import Term
from flowcert_language.source import Span


class Claim(Enum):
    """What an obligation says of the text at its span."""

    CONJUNCT = "`{}` holds"
    DIVISOR = "`{}` never divides by zero"
    ROOT = "`{}` never takes the root of a negative number"
    LOGARITHM = "`{}` takes only the logarithm of a positive number"
    NONEMPTY = "`{}` never sees an empty list"
    RANGE = "`{}` never has an empty range"
    CURR_UNREAD = "`{}` stays clear of `curr`, whose fields are not set yet"
    ENTRY = "the invariant `{}` holds on entry"
    STEP = "each step keeps the invariant `{}`"


@dataclass(frozen=True)
class Obligation:
    """`goal` must hold wherever `guard` does. Its proof may use the first `known` assumptions.

    It arises in a `branch` of the rule. If it is one case of another, `leaf` is the expression that
    the conditionals lead to.
    """

    claim: Claim
    span: Span
    guard: Term
    goal: Term
    known: int
    branch: Span | None
    leaf: Span | None = None

    @property
    def place(self) -> Span | None:
        """Where to show it. All rules share the conjuncts, so for those it is the branch."""
        return (self.leaf or self.branch) if self.claim is Claim.CONJUNCT else self.span


@dataclass(frozen=True)
class Assumption:
    """A fact that the obligations before it establish, for queries that mention `trigger`."""

    trigger: Term
    fact: Term
