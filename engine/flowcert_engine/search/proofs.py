"""Whether the rules that run are proved, on which every `holds` depends."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from flowcert_engine.certifier import Certifier
from flowcert_language.program import Rule
from flowcert_language.soundness.service import Prover
from flowcert_language.soundness.verdicts import Verdict

# So many rules are proved sooner than a second worker starts.
FEW_RULES = 3


@dataclass(frozen=True)
class Proofs:
    """The verdicts for the certifier whose digest is `text`, by transformer and operator."""

    text: str
    verdicts: Mapping[tuple[str, str], Verdict]


def prove_certifier(
    certifier: Certifier,
    rules: Iterable[Rule] | None = None,
    known: Proofs | None = None,
    prover: Prover | None = None,
) -> Proofs:
    """Verdicts for these rules, or for all. Those already `known` are not asked for again."""
    program = certifier.program
    verdicts = dict(known.verdicts) if known and known.text == certifier.digest else {}
    missing = [r for r in (program.rules if rules is None else rules) if _key(r) not in verdicts]
    if missing:
        verdicts |= dict.fromkeys(map(_key, missing), Verdict.UNKNOWN)
        workers = 1 if len(missing) <= FEW_RULES else None
        with nullcontext(prover) if prover else Prover(workers=workers) as used:
            for result in used.prove(program, missing):
                verdicts[result.transformer, result.operator] = result.verdict
    return Proofs(certifier.digest, verdicts)


def doubt(rules: Iterable[Rule], proofs: Proofs) -> str | None:
    """A sentence that names the rules that are not proved, if there are any."""
    verdicts = {key: proofs.verdicts[key] for key in map(_key, rules)}
    unproved = [
        f"the {operator} rule of {transformer} is not proved ({verdict.value})"
        for (transformer, operator), verdict in verdicts.items()
        if verdict is not Verdict.PROVED
    ]
    if not unproved:
        return None
    return (
        f"The certifier's bounds are not guaranteed: {', and '.join(unproved)}. "
        "Run `flowcert check` on it to see why."
    )


def _key(rule: Rule) -> tuple[str, str]:
    return rule.transformer, rule.operator.name
