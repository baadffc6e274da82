"""The prover on the examples of the language's authors, beside their own prover.

    python -m benchmarks.prover [--every N] [--cap SECONDS] [--alone]

FLOWCERT_UPSTREAM names the folder of examples, and FLOWCERT_UPSTREAM_PYTHON an interpreter that has
their package. Both sides run on one core, with no cache and with imports left out. Our total
includes parsing, type checking and the shape. A file on which upstream reaches the cap counts as
the cap alone, and it proves one fan-in where we prove all.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from flowcert_language.checker.analysis import analyze
from flowcert_language.library import bundled_names, certifier_path
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.roles import shape_roles
from flowcert_language.soundness.verdicts import RuleResult, Verdict

SECONDS = 10.0

# The rules that are known to break their shape condition or to divide by zero. They were found by
# running each rule on small states in another exact interpreter, and not by this prover.
SECANT_FILES = ("balance_cert", "deeppoly", "polyz", "reuse_cert", "sympoly")
FAULTS = (
    *(f"compiler_examples/{name}.cf:Affine" for name in ("ibp3", "reuse", "zid")),
    *(
        f"compiler_examples/{name}.cf:Relu"
        for name in ("deeppoly_priority", "polyzono", "reuse", "zid", "zono")
    ),
    "compiler_examples/*custom_stop*_custom_stop*.cf:Relu",
    "compiler_examples/deeppoly_custom_stop.cf:Relu",
    *(f"provesound_examples/{name}.cf:HardSwish" for name in (*SECANT_FILES, "vegas")),
    *(f"provesound_examples/{name}_swish.cf:HardSwish" for name in SECANT_FILES),
)

UPSTREAM = """
import sys, time
from constraintflow.verifier.provesound import provesound
print("ready", flush=True)
start = time.perf_counter()
try:
    provesound(sys.argv[1], 1, 1)
finally:
    print("seconds", time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Row:
    name: str
    result: RuleResult

    @property
    def is_fault(self) -> bool:
        return any(fnmatch(self.name, each) for each in FAULTS)

    @property
    def is_wrong(self) -> bool:
        return self.result.verdict is (Verdict.PROVED if self.is_fault else Verdict.REFUTED)


def prove_file(path: Path, name: str) -> tuple[list[Row], float]:
    start = time.perf_counter()
    program = analyze(path.read_text(encoding="utf-8")).program
    rows = []
    if program:
        shape_roles(program)
        results = (prove_rule(program, rule, SECONDS) for rule in program.rules)
        rows = [Row(f"{name}:{each.operator}", each) for each in results]
    return rows, time.perf_counter() - start


def upstream_seconds(python: str, path: Path, cap: float) -> float:
    command = [python, "-c", UPSTREAM, str(path)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        if not (process.stdout and process.stdout.readline()):
            sys.exit(f"{python} cannot import upstream's prover")
        try:
            output, _ = process.communicate(timeout=cap)
        except subprocess.TimeoutExpired:
            process.kill()
            return cap
    return min(cap, float(output.rpartition("seconds ")[2]))


def show(name: str, figure: str) -> None:
    print(f"{name:<44}{figure:>12}")


def report(rows: list[Row], bundled: list[Row]) -> None:
    faults = [row for row in rows if row.is_fault]
    others = [row for row in rows if not row.is_fault]
    for row in (*others, *bundled):
        if row.result.verdict is not Verdict.PROVED:
            print(f"{row.name}: {row.result.verdict.value}: {row.result.reason}")
    for row in faults:
        if row.result.verdict is not Verdict.REFUTED:
            print(f"{row.name}: a known fault, but {row.result.verdict.value}: {row.result.reason}")
    counts = Counter(row.result.verdict.value for row in rows)
    print(f"{len(rows)} rules:", ", ".join(f"{n} {verdict}" for verdict, n in counts.items()), "\n")

    refuted = sum(row.result.verdict is Verdict.REFUTED for row in faults)
    proved = sum(row.result.verdict is Verdict.PROVED for row in others)
    times = [row.result.seconds for row in rows]
    median, quick = statistics.median(times), sum(each < 0.2 for each in times) / len(times)
    slowest = max(bundled, key=lambda row: row.result.seconds)
    sound = sum(row.result.verdict is Verdict.PROVED for row in bundled)
    show("Known faults refuted", f"{refuted} of {len(faults)}")
    show("Other rules proved", f"{proved} of {len(others)}")
    show("Median time for a rule", f"{median:.3f} s")
    show("Rules under 0.2 s", f"{quick:.1%}")
    show("Bundled rules proved", f"{sound} of {len(bundled)}")
    show("  slowest", f"{slowest.result.seconds:.3f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description="The prover beside upstream's, on its examples.")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take each Nth file")
    parser.add_argument("--cap", type=float, default=10.0, help="upstream's seconds for a file")
    parser.add_argument("--alone", action="store_true", help="do not run upstream's prover")
    options = parser.parse_args()
    folder, python = os.environ.get("FLOWCERT_UPSTREAM"), os.environ.get("FLOWCERT_UPSTREAM_PYTHON")
    if not folder or not (python or options.alone):
        parser.error("set FLOWCERT_UPSTREAM and FLOWCERT_UPSTREAM_PYTHON")

    prove_file(certifier_path("interval"), "warm-up")
    rows: list[Row] = []
    ours, theirs = 0.0, []
    for path in sorted(Path(folder).rglob("*.cf"))[:: options.every]:
        found, seconds = prove_file(path, path.relative_to(folder).as_posix())
        rows += found
        ours += seconds
        if python and not options.alone:
            theirs.append(upstream_seconds(python, path, options.cap))
    bundled = [row for name in bundled_names() for row in prove_file(certifier_path(name), name)[0]]

    report(rows, bundled)
    if theirs:
        ratio, capped = sum(theirs) / ours, theirs.count(options.cap)
        show("Times faster than upstream, in total", f"{ratio:.1f}")
        print(f"\nUpstream {sum(theirs):.1f} s, {capped} of {len(theirs)} files at the cap")
    print(f"Flowcert {ours:.1f} s")
    return int(any(row.is_wrong for row in (*rows, *bundled)))


if __name__ == "__main__":
    sys.exit(main())
