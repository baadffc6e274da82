"""Which of a model's outputs are the scores of classes, and what it means for one to win."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.properties.property import Row
from flowcert_engine.properties.vocabulary import Vocabulary, unknown_name
from flowcert_language.errors import InputError
from flowcert_language.spelling import listing


def heads_of(network: Network) -> tuple[Head, ...]:
    return network.heads or (Head("Y", (network.output_size,), 0),)


def class_heads(network: Network) -> list[Head]:
    """Those that look like a classifier's. A single plain number does not."""
    plain = (head for head in heads_of(network) if head.other_label is None)
    return [h for h in plain if h.size > 1 or h.labels or h.final is not Final.NONE]


def other_label(network: Network) -> str | None:
    """Why the model's class cannot be spoken of, if it has one that is not its highest output."""
    head = next((each for each in heads_of(network) if each.other_label), None)
    if head is None or class_heads(network):
        return None
    return (
        f"Nothing shows that the model's {head.other_label!r} is the highest of {head.name!r}, "
        f'so its class is not known. Ask about the outputs, as in --post "Y_{head.start} > 0.3" or '
        "with --tolerance, or name the output with --head to take the highest as the class."
    )


def class_head(network: Network, name: str | None = None) -> Head:
    """The head of that name, or else the only one that can hold classes."""
    heads = {head.name: head for head in heads_of(network)}
    if name is not None:
        if name not in heads:
            raise InputError(unknown_name(name, "output", list(heads)))
        return heads[name]
    if reason := other_label(network):
        raise InputError(reason)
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


def vocabulary_of(
    network: Network, names: Sequence[str] | None = None, head: str | None = None
) -> Vocabulary:
    """The model's own words. It has classes only where one head can hold them, or is named."""
    inputs = names or network.input_names or [f"X_{i}" for i in range(network.input_size)]
    outputs = [h.name if h.size == 1 else "" for h in network.heads for _ in h.outputs]
    outputs = ["" if name in inputs else name for name in outputs] or [""] * network.output_size
    texts = {i: tuple(map(str, x)) for i, x in network.categories.items() if isinstance(x[0], str)}
    words = Vocabulary(tuple(inputs), tuple(outputs), texts=texts, no_class=other_label(network))
    if head is None and len(class_heads(network)) != 1:
        return words
    chosen = class_head(network, head)
    if chosen.size == 1 and chosen.start + 1 < network.output_size:
        return words  # A vocabulary takes two classes to share an output only if that is the last.
    return replace(
        words,
        classes=tuple(map(str, chosen.classes)),
        probabilities=chosen.final in (Final.SIGMOID, Final.SOFTMAX),
        first_class=chosen.start,
    )
