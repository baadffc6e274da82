"""Proving certifiers."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from flowcert.answers import Answer, recast
from flowcert.arguments import File, Settings, constants_of, optional_path
from flowcert.jobs import job
from flowcert_engine import checking
from flowcert_engine.reports.checks import checks_report
from flowcert_engine.reports.model import Report
from flowcert_language.errors import InputError
from flowcert_language.soundness import verdicts

RuleVerdict = verdicts.Verdict


@dataclass(frozen=True, repr=False)
class RuleCheck(verdicts.RuleResult):
    def __bool__(self) -> bool:
        return self.verdict is RuleVerdict.PROVED


@dataclass(frozen=True, repr=False, kw_only=True)
class Check(Answer, checking.FileCheck):
    runs_certifier = False

    proving: bool = True

    def report(self, detailed: bool = False) -> Report:
        return checks_report([self], self.proving)

    def __bool__(self) -> bool:
        return super().__bool__() and (self.proved or not self.proving)


@dataclass(frozen=True, repr=False)
class Checks(Answer):
    runs_certifier = False

    files: tuple[Check, ...]

    def report(self, detailed: bool = False) -> Report:
        return checks_report(self.files, all(each.proving for each in self.files))


@job
def check(certifier: File, *, set: Settings = (), timeout: float | None = None) -> Check:
    """Type-check a certifier and prove its rules. Errors in its text are diagnostics."""
    found, *others = check_all([certifier], set=set, timeout=timeout).files
    if found.unreadable or others:
        raise InputError(found.unreadable or f"{certifier} is a folder. Use `flowcert.check_all`.")
    return found


@job
def check_all(
    certifiers: Sequence[File],
    *,
    set: Settings = (),
    prove: bool = True,
    upstream: bool = False,
    cached: bool = True,
    timeout: float | None = None,
    smt2: File | None = None,
    witness: File | None = None,
    each: Callable[[Check], None] = lambda check: None,
) -> Checks:
    """Check certifiers and folders of them. `each` gets a file's check as soon as it is done.

    `timeout` is for one rule.
    """
    folders = optional_path(smt2), optional_path(witness)
    options, files = (
        checking.Options(prove, upstream, cached, timeout, *folders, constants_of(set)),
        [],
    )
    for found in checking.check_files([os.fspath(name) for name in certifiers], options):
        rules = {rule: recast(RuleCheck, rule) for rule in found.rules}
        witnesses = {rules[rule]: each for rule, each in found.witnesses.items()}
        files.append(Check.of(found, rules=(*rules.values(),), witnesses=witnesses, proving=prove))
        each(files[-1])
    return Checks(tuple(files))
