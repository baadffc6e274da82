"""What inputs or outputs must meet, as clauses of linear rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from flowcert_engine.properties.property import Row, Values

Clauses = tuple[tuple[Row, ...], ...]


@dataclass(frozen=True, eq=False)
class Condition:
    """It is met where each clause has a true row. `text` says the same in words."""

    clauses: Clauses
    text: str

    @property
    def rows(self) -> list[Row]:
        return [row for clause in self.clauses for row in clause]

    def is_met(self, x: Values, y: Values) -> bool:
        return all(any(row.is_met(x, y) for row in clause) for clause in self.clauses)

    def unsafe_cases(self) -> Clauses:
        """Its negation, as a property states it: it is broken where all rows of a case are true."""
        return tuple(tuple(~row for row in clause) for clause in self.clauses)


def conjunction(parts: Sequence[Condition]) -> Condition:
    texts = [
        f"({part.text})" if len(parts) > 1 and re.search(r"(?i)\bor\b|\|", part.text) else part.text
        for part in parts
    ]
    return Condition(tuple(c for part in parts for c in part.clauses), " and ".join(texts))
