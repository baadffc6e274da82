"""Which of a model's outputs are the scores of classes, and what it means for one to win."""

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.properties.property import Row
from flowcert_engine.properties.vocabulary import unknown_name
from flowcert_language.errors import InputError
from flowcert_language.spelling import listing


def heads_of(network: Network) -> tuple[Head, ...]:
    return network.heads or (Head("Y", (network.output_size,), 0),)


def class_heads(network: Network) -> list[Head]:
    """Those that look like a classifier's. A single plain number does not."""
    return [h for h in heads_of(network) if h.size > 1 or h.labels or h.final is not Final.NONE]


def class_head(network: Network, name: str | None = None) -> Head:
    """The head of that name, or else the only one that can hold classes."""
    heads = {head.name: head for head in heads_of(network)}
    if name is not None:
        if name not in heads:
            raise InputError(unknown_name(name, "output", list(heads)))
        return heads[name]
    possible = class_heads(network) or list(heads.values())
    if len(possible) > 1:
        raise InputError(
            f"The model's outputs {listing(head.name for head in possible)} could each hold the "
            "classes. Name one with --head, or compare outputs with --post, as in Y_0 > Y_1."
        )
    return possible[0]


def wins(head: Head, winner: int) -> list[Row]:
    """All are true where the class at this position scores above each other one."""
    margins = (head.margin(winner, k) for k in range(len(head.classes)) if k != winner)
    return [Row({}, {j: -c for j, c in terms.items()}, shift, True) for terms, shift in margins]


def class_scores(head: Head, outputs: Floats) -> Floats:
    """[samples, classes] from [samples, outputs]. The highest wins."""
    scores = outputs[:, head.outputs]
    threshold = 0.5 if head.final is Final.SIGMOID else 0.0
    return scores if head.size > 1 else np.hstack([np.full_like(scores, threshold), scores])
