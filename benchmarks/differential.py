"""Proves random certifiers, runs the proved ones, and checks every bound against the true values.

    python -m benchmarks.differential [--seed 0] [--certifiers 500] [--show SEED]

An odd rule that is not proved gives way to its plain version, so that the other rules still run.
"""

import argparse
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.soundness.certifiers import Draft, draft
from benchmarks.soundness.oracle import OPERATORS, audit
from flowcert_engine.certifier import Certifier
from flowcert_engine.compiler.compiled import compile_program
from flowcert_language.checker.analysis import load_program
from flowcert_language.errors import ProgramError
from flowcert_language.program import Program, Rule
from flowcert_language.soundness.proof import Proof
from flowcert_language.soundness.smt.solver import OutOfTime, Solver
from flowcert_language.soundness.symbolic.values import Unsupported

RULE_SECONDS, QUERY_SECONDS = 5.0, 1.0
NETWORKS = 4


@dataclass(frozen=True)
class Trial:
    """`odd` counts the odd rules that were proved, and `bounds` the finite ones checked."""

    text: str
    status: str
    odd: int = 0
    bounds: int = 0
    fault: str | None = None


def is_proved(program: Program, rule: Rule) -> bool:
    with suppress(OutOfTime, Unsupported):
        return Proof(program, rule, Solver(RULE_SECONDS)).advance(QUERY_SECONDS) is None
    return False


def key_of(rule: Rule) -> tuple[str, str]:
    return rule.transformer, rule.operator.name


def trial(drafted: Draft, seed: int) -> Trial:
    def load(text: str) -> Program:
        return load_program(text, Path("random.cf"), read=lambda _: drafted.base)

    program = load(drafted.text())
    try:
        compile_program(load_program(drafted.head))
    except ProgramError:
        return Trial(drafted.text(), "shape refused")
    if drafted.is_vacuous:
        return Trial(drafted.text(), "vacuous", fault="a shape that no neuron meets is accepted")
    plain = {key_of(rule) for rule in program.rules if not is_proved(program, rule)}
    program = load(text := drafted.text(plain))
    if not all(is_proved(program, rule) for rule in program.rules if key_of(rule) in plain):
        return Trial(text, "not proved")
    first = [rule.operator.name for rule in program.flows[0].transformer.rules]
    certifier = Certifier("random", program, compile_program(program))
    found = audit(certifier, [each for each in first if each in OPERATORS], seed, NETWORKS)
    return Trial(text, "run", len(drafted.rules) - len(plain), found.bounds, found.fault)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="that of the first certifier")
    parser.add_argument("--certifiers", type=int, default=500)
    parser.add_argument("--show", type=int, metavar="SEED", help="print the certifier that ran")
    options, tally = parser.parse_args(), Counter[str]()
    if options.show is not None:
        drafted = draft(options.show)
        print(f"// base.cf\n{drafted.base}\n// random.cf\n{trial(drafted, options.show).text}")
        return 0
    for seed in range(options.seed, options.seed + options.certifiers):
        each = trial(draft(seed), seed)
        tally.update({each.status: 1, "odd rules proved": each.odd, "finite bounds": each.bounds})
        tally["false proofs"] += bool(each.fault)
        if each.fault:
            print(f"seed {seed}: {each.fault}", flush=True)
    for name, number in sorted(tally.items()):
        print(f"{name:<20}{number:>10,}")
    return 1 if tally["false proofs"] else 0


if __name__ == "__main__":
    sys.exit(main())
