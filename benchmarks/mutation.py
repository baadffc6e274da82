"""Changes sound certifiers at random, and compares the prover's verdicts with runs on networks.

    python -m benchmarks.mutation [--mutants 400] [--seed 0] [--networks 8]

A mutant is broken if the engine, running its rule on a random network, gives a bound that a true
value lies outside. That oracle uses neither the prover's sampler nor the interpreter.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.soundness.oracle import audit
from flowcert_engine.certifier import Certifier
from flowcert_engine.compiler.compiled import compile_program
from flowcert_language import program as p
from flowcert_language.checker.analysis import analyze, load_program
from flowcert_language.library import bundled_names, certifier_path
from flowcert_language.soundness.keys import rule_key
from flowcert_language.soundness.replay import Judgement, judge
from flowcert_language.soundness.service import Prover
from flowcert_language.soundness.verdicts import RuleResult, Verdict

CONSTRUCTS = Path(__file__).parent / "soundness" / "constructs.cf"
TOKEN = re.compile(r"//.*|operator .*|->|[<>=]=|\d[\d.]*(?:e-?\d+)?|(?<=\[)\w+(?=\])|\w+|\S")
SWAPS = {
    "sign": {"+": ["-"], "-": ["+"]},
    "comparison": {"<": ["<=", ">"], "<=": ["<", ">="], ">": [">=", "<"], ">=": [">", "<="]},
    "extreme": {"min": ["max"], "max": ["min"]},
    "function": {
        "lowest": ["highest"],
        "highest": ["lowest"],
        "sin": ["cos"],
        "cos": ["sin"],
        "abs": [""],
        "log": ["erf"],
    },
}


@dataclass(frozen=True)
class Mutant:
    """`rule` is one of those that the change reaches."""

    change: str
    original: p.Program
    program: p.Program
    rule: p.Rule


@dataclass(frozen=True)
class Trial:
    mutant: Mutant
    result: RuleResult
    breakable: bool
    replays: bool

    @property
    def is_false_proof(self) -> bool:
        return self.breakable and self.result.verdict is Verdict.PROVED


def changes(program: p.Program) -> Iterator[tuple[str, re.Match[str], str]]:
    """Each kind of change, place and new text, outside the shape and the operators' meanings."""
    text, fields = program.source.text, [each.name for each in program.shape.fields]
    is_imported = program.source.imported_name(program.shape.span.start)
    for token in TOKEN.finditer(text, 0 if is_imported else program.shape.span.end):
        old = token[0]
        options = {kind: swaps.get(old, []) for kind, swaps in SWAPS.items()}
        if old in fields and text[token.start() - 1] == "[":
            options["field"] = [each for each in fields if each != old]
        if old[0].isdigit():
            options["constant"] = [
                f"({old} {shift})" for shift in ("+ 1", "- 1", "+ 0.001", "- 0.5")
            ]
        yield from ((kind, token, new) for kind, texts in options.items() for new in texts)


def mutants(seed: int) -> Iterator[Mutant]:
    """Distinct mutants that type-check, the kinds of change taking turns."""
    random, pools = Random(seed), dict[str, list[tuple[str, p.Program, re.Match[str], str]]]()
    for path in (*map(certifier_path, bundled_names()), CONSTRUCTS):
        program = load_program(path.read_text())
        for kind, token, new in changes(program):
            pools.setdefault(kind, []).append((path.stem, program, token, new))
    while any(pools.values()):
        for pool in filter(None, pools.values()):
            if mutant := mutated(random, *pool.pop(random.randrange(len(pool)))):
                yield mutant


def mutated(
    random: Random, name: str, original: p.Program, token: re.Match[str], new: str
) -> Mutant | None:
    text = original.source.text
    program = analyze(text[: token.start()] + new + text[token.end() :]).program
    if program is None:
        return None
    pairs = zip(program.rules, original.rules, strict=True)
    reached = [rule for rule, old in pairs if rule_key(program, rule) != rule_key(original, old)]
    line, column = original.source.position(token.start())
    change = f"{name}:{line}:{column} {token[0]} to {new}"
    return Mutant(change, original, program, random.choice(reached)) if reached else None


def is_breakable(mutant: Mutant, networks: int) -> bool:
    """Runs the original with this one rule changed, so that no other can be at fault."""
    changed, original = mutant.rule, mutant.original
    tested = changed.operator.reverses or changed.operator.name

    def narrowed(flow: p.Flow) -> p.Flow:
        rules = [
            changed
            if (r.transformer, r.operator.name) == (changed.transformer, changed.operator.name)
            else r
            for r in flow.transformer.rules
            if (r.operator.reverses or r.operator.name) in ("Affine", "Relu", tested)
        ]
        return replace(flow, transformer=replace(flow.transformer, rules=tuple(rules)))

    program = replace(original, flows=tuple(map(narrowed, original.flows)))
    certifier = Certifier("mutant", program, compile_program(program))
    return bool(audit(certifier, ["Relu" if tested == "Affine" else tested], 0, networks).fault)


def trial(prover: Prover, mutant: Mutant, breakable: bool) -> Trial:
    (result,) = prover.prove(mutant.program, [mutant.rule])
    found = result.counterexample
    replays = bool(found and judge(mutant.program, mutant.rule, found.state) is Judgement.BREAKS)
    return Trial(mutant, result, breakable, replays)


def report(trials: Sequence[Trial]) -> bool:
    """Prints the counts, and tells whether no verdict is wrong."""
    tally = Counter((each.result.verdict, each.breakable) for each in trials)
    print(f"{len(trials)} mutants\n{'verdict':<10}{'broken on a network':>20}{'not broken':>12}")
    for verdict in Verdict:
        print(f"{verdict.value:<10}{tally[verdict, True]:>20}{tally[verdict, False]:>12}")
    share = tally[Verdict.REFUTED, True] / max(1, sum(each.breakable for each in trials))
    refuted = [each for each in trials if each.result.verdict is Verdict.REFUTED]
    false_proofs = sum(each.is_false_proof for each in trials)
    false_refutations = sum(not each.replays for each in refuted)
    print(f"Broken mutants that are refuted: {share:.1%}")
    print(f"Broken mutants that are proved: {false_proofs}")
    print(f"Refutations that do not replay: {false_refutations}")
    return not (false_proofs or false_refutations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutants", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--networks", type=int, default=8, help="random networks for each mutant")
    options, trials = parser.parse_args(), []
    with Prover(cached=False) as prover:
        for mutant in islice(mutants(options.seed), options.mutants):
            trials.append(each := trial(prover, mutant, is_breakable(mutant, options.networks)))
            if each.is_false_proof or each.result.verdict in (Verdict.UNKNOWN, Verdict.BOUNDED):
                result, state = each.result, "breakable" if each.breakable else "not broken"
                print(f"{mutant.change}, {result.operator}: {result.verdict.value}, {state}")
                print(f"    {result.reason or ''}", flush=True)
    sys.exit(0 if report(trials) else 1)


if __name__ == "__main__":
    main()
