"""How an expression is written, once its variables are replaced by their arguments.

The engine gives a traversal or an `lp` a safe result that rounding has moved. Equal arguments that
are written differently may be rounded differently, so a proof may take two such results to be equal
only if they are spelt alike, which is when the engine computes them once. In a function that a
built-in applies, it computes them anew for each item or term, however equal those are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from hashlib import blake2b

from flowcert_language import program as p
from flowcert_language.walk import reachable

WITHIN = "<within>"
CALLER = "<caller>"


@dataclass(frozen=True, eq=False)
class Spelling:
    """`arguments` spell the variables. Under `WITHIN` is the built-in whose function this is in.

    `turn` tells that built-in's applications of its function apart.
    """

    node: p.Expr
    arguments: Mapping[str, "Spelling"]
    turn: int = 0

    @cached_property
    def digest(self) -> str:
        if isinstance(self.node, p.Variable) and self.node.name in self.arguments:
            return self.arguments[self.node.name].digest
        within = self.arguments[WITHIN].digest if WITHIN in self.arguments else ""
        if any(isinstance(each, p.Free | p.Eps) for each in reachable(self.node)):
            # Each evaluation of these is its own, and is told by the calls that lead to it.
            caller = self.arguments[CALLER].digest if CALLER in self.arguments else ""
            within += f"{caller}@{self.node.span.start}"
        text = f"{within} {self.turn} {self._text(self.node)}"
        return blake2b(text.encode(), digest_size=16).hexdigest()

    def _text(self, part: object) -> str:
        match part:
            case p.Variable(name=name) if name in self.arguments:
                return self.arguments[name].digest
            case p.Number(value=value):
                return f"{value.numerator:x}/{value.denominator:x}"
            case p.Function(span=span):
                return f"@{span.start}"
            case tuple():
                return f"[{' '.join(map(self._text, part))}]"
            case _ if is_dataclass(part):
                inner = (getattr(part, each.name) for each in fields(part) if each.name != "span")
                return f"{type(part).__name__}({' '.join(map(self._text, inner))})"
        return repr(part)
