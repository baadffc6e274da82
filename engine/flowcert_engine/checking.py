"""The work of `flowcert check`, file by file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from flowcert_engine.compiler.hints import hints
from flowcert_language.checker.analysis import analyze_file, share_out
from flowcert_language.constants import Constants
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting, write_atomically
from flowcert_language.library import FOLDER, certifier_files, certifier_path
from flowcert_language.program import Program, Rule
from flowcert_language.soundness.check import Check, check_analysis
from flowcert_language.soundness.service import RULE_SECONDS, Prover
from flowcert_language.soundness.verdicts import RuleResult
from flowcert_language.source import Source
from flowcert_language.upstream.differences import upstream_differences
from flowcert_language.workers import available_cores

if TYPE_CHECKING:
    from flowcert_engine.witness import Witness

LONGEST_TIMEOUT = 86_400


@dataclass(frozen=True)
class Options:
    prove: bool
    upstream: bool
    cached: bool
    timeout: float | None
    smt2: Path | None
    witness: Path | None
    constants: Constants = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout <= LONGEST_TIMEOUT:
            raise InputError(f"--timeout must be above 0 and at most {LONGEST_TIMEOUT} seconds.")
        if not self.prove and (self.smt2 or self.witness):
            raise InputError("--smt2 and --witness need the prover. Leave out --no-prove.")


@dataclass(frozen=True)
class FileCheck(Check):
    """With `--witness`, each refuted rule is in `witnesses`, with None if none was found."""

    path: str
    program: Program | None = None
    witnesses: "Mapping[RuleResult, Witness | None]" = field(default_factory=dict)
    unreadable: str | None = None


def check_files(names: Sequence[str], options: Options) -> Iterator[FileCheck]:
    """In the order given. Several files are under way at once, so that every core has a rule."""
    paths = certifier_files(map(certifier_path, names))
    labels, threads = list(_labels(paths)), ThreadPoolExecutor(available_cores())
    try:
        with Prover(options.timeout or RULE_SECONDS, cached=options.cached) as prover:
            shares = share_out(options.constants, paths)
            checks = threads.map(partial(_check, prover, options, paths), paths, labels, shares)
            for check, label in zip(checks, labels, strict=True):
                folder = options.witness
                yield _with_witnesses(check, folder, label, paths) if folder else check
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _labels(paths: Iterable[Path]) -> Iterator[str]:
    """A distinct name for each file's outputs."""
    seen: Counter[str] = Counter()
    for path in paths:
        seen[stem := path.stem.lower()] += 1
        yield path.stem + (f"~{seen[stem]}" if seen[stem] > 1 else "")


def _check(
    prover: Prover,
    options: Options,
    inputs: list[Path],
    path: Path,
    label: str,
    constants: Constants,
) -> FileCheck:
    shown = path.stem if path.parent == FOLDER else str(path)
    try:
        analysis = analyze_file(path, constants)
    except InputError as error:
        return FileCheck(Source(""), (), (), shown, unreadable=str(error))
    notes = upstream_differences(analysis) if options.upstream else ()
    notes += hints(analysis.program) if analysis.program else ()
    if not options.prove:
        return FileCheck(analysis.source, analysis.diagnostics + notes, (), shown)
    queries = partial(_write_query, options.smt2, label, inputs) if options.smt2 else None
    check = check_analysis(analysis, prover, queries)
    found = check.diagnostics + notes
    return FileCheck(analysis.source, found, check.rules, shown, analysis.program)


def _write_query(
    folder: Path, label: str, inputs: list[Path], rule: Rule, name: str, text: str
) -> None:
    output = folder / f"{_stem(label, rule)}-{name}.smt2"
    refuse_overwriting(output, inputs)
    write_atomically(output, text.encode())


def _stem(label: str, rule: Rule) -> str:
    return f"{label}-{rule.transformer}-{rule.operator.name}".replace("'", "+")


def _with_witnesses(check: FileCheck, folder: Path, label: str, inputs: list[Path]) -> FileCheck:
    """Runs on the main thread, as the engine calls Z3 in this process."""
    if not (check.program and any(each.counterexample for each in check.rules)):
        return check
    from flowcert_engine.witness import write_witness  # It loads numpy and onnx.

    results = dict(zip(check.program.rules, check.rules, strict=True))
    refuted = {rule: each.counterexample for rule, each in results.items() if each.counterexample}
    witnesses = {
        results[r]: write_witness(check.program, r, refuted, folder / _stem(label, r), inputs)
        for r in refuted
    }
    return replace(check, witnesses=witnesses)
