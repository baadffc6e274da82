"""Preconditions: deriving them, saving them, and testing inputs against them.

The jobs that need a certifier import it themselves, so that one path never loads the prover.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike

from flowcert.answers import Answer, signed, with_files
from flowcert.arguments import (
    CertifierLike,
    File,
    Settings,
    TableLike,
    Texts,
    load_certifier,
    names_of,
    optional_path,
    source,
    texts,
)
from flowcert.calls import evidence_now, refuse_losing
from flowcert.defaults import MARGIN, PRECONDITION_SECONDS
from flowcert.jobs import job
from flowcert.limits import Overrun, Progress, Step, shares, silent, time_limit
from flowcert_engine.data.tables import Table
from flowcert_engine.evidence import fingerprint
from flowcert_engine.figures import picture_format
from flowcert_engine.network.source import ModelLike, as_model, model_digest
from flowcert_engine.preconditions import results
from flowcert_engine.preconditions.formats import export as formats
from flowcert_engine.preconditions.formats import stored
from flowcert_engine.preconditions.formats.export import SIGNS_ONLY_IN_JSON, Format
from flowcert_engine.preconditions.inputs import read_inputs
from flowcert_engine.preconditions.paths.derive import derive
from flowcert_engine.preconditions.plot import Drawable
from flowcert_engine.preconditions.plot import plot as drawn
from flowcert_engine.preconditions.precondition import Precondition
from flowcert_engine.preconditions.reading import load_problem, load_problem_on_rows
from flowcert_engine.reports.model import Report, Statements
from flowcert_engine.reports.preconditions import membership_report, precondition_report
from flowcert_engine.reports.steps import derivation_steps
from flowcert_engine.search.results import Verdict
from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically
from flowcert_language.library import DEFAULT_CERTIFIER

Input = File | ArrayLike
Files = File | Sequence[File]
Saved = TypeVar("Saved", bound="Derivation | Cover | Rules | Widening")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Derived(Answer):
    steps: tuple[Statements, ...] = ()

    @classmethod
    def of(cls, found: Any, **more: Any) -> Self:
        """A precondition carries its evidence, and so knows its model wherever it goes."""
        if (guard := getattr(found, "precondition", None)) is not None:
            more["precondition"] = replace(guard, evidence=evidence_now())
        return super().of(found, **more)

    def report(self, detailed: bool = False) -> Report:
        assert isinstance(self, results.AnyResult)
        return precondition_report(self, self.steps, detailed)


@dataclass(frozen=True, eq=False, repr=False)
class Derivation(_Derived, results.Derivation):
    """The rows of one activation path."""


@dataclass(frozen=True, eq=False, repr=False)
class Cover(_Derived, results.Cover):
    """A union of regions, and the shares of the box that are safe, violating and open."""


@dataclass(frozen=True, eq=False, repr=False)
class Rules(_Derived, results.Rules):
    """A union of regions that is fitted to a table, and how many rows it admits."""

    runs_certifier = False


@dataclass(frozen=True, eq=False, repr=False)
class Widening(_Derived, results.Widening):
    """A box and some neuron signs."""


@dataclass(frozen=True, eq=False, repr=False)
class Verification(_Derived, results.Verification):
    """The verdict on one path in a box."""


@dataclass(frozen=True, eq=False, repr=False)
class Membership(Answer):
    """`regions` has, for each input, the first region that it is in, or -1."""

    precondition: Precondition
    table: Table
    regions: tuple[int, ...]

    @property
    def members(self) -> tuple[bool, ...]:
        return tuple(region >= 0 for region in self.regions)

    def report(self, detailed: bool = False) -> Report:
        return membership_report(self.precondition, self.table, self.regions)


@job
def precondition(
    model: ModelLike,
    input: Input | None,
    post: Texts = (),
    *,
    within: File | None = None,
    epsilon: float | None = None,
    domain: TableLike | None = None,
    where: Texts = (),
    label_column: str | None = None,
    head: str | None = None,
    names: Texts | None = None,
    exact: bool = False,
    steps: bool = False,
    export: Files = (),
    margin: float = MARGIN,
    plot: File | None = None,
    timeout: float = PRECONDITION_SECONDS,
    progress: Progress = silent,
) -> Derivation:
    """The inputs that take a test input's activation path and meet the postcondition."""
    outputs = _Outputs.checked(export, margin, plot)
    progress(Step("Following the path"))
    asked = _asked(input, post, within, epsilon, domain, where, names, label_column, head)
    with time_limit(timeout, _to_gather(timeout)) as left:
        problem = load_problem(as_model(model), **asked)
        shown = derivation_steps(problem, exact) if steps else ()
        removing = shares(progress, "Removing redundant rows")
        found = derive(problem, exact=exact, timeout=left(), progress=removing)
    return outputs.saved(Derivation.of(found, steps=shown))


@job
def cover(
    model: ModelLike,
    within: File | None = None,
    post: Texts = (),
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    set: Settings = (),
    data: TableLike | None = None,
    rules: int | None = None,
    holdout: TableLike | None = None,
    input: Input | None = None,
    epsilon: float | None = None,
    domain: TableLike | None = None,
    where: Texts = (),
    label_column: str | None = None,
    head: str | None = None,
    names: Texts | None = None,
    exact: bool = False,
    steps: bool = False,
    export: Files = (),
    margin: float = MARGIN,
    plot: File | None = None,
    timeout: float = PRECONDITION_SECONDS,
    progress: Progress = silent,
) -> Cover | Rules:
    """A union of regions in a box on which the postcondition holds. Ctrl-C stops it early.

    With `data` they are up to so many `rules` that admit its rows, and else they fill the box.
    """
    outputs = _Outputs.checked(export, margin, plot)
    asked = _asked(input, post, within, epsilon, domain, where, names, label_column, head)
    if data is not None:
        if exact or steps or set:
            raise InputError("--exact, --steps and --set do nothing with --data. Leave them out.")
        if rules is not None and rules < 1:
            raise InputError(f"--rules is {rules}. Give a number of 1 or more.")
        from flowcert_engine.preconditions.rules.selection import cover_rows

        with time_limit(timeout, _to_gather(timeout)) as left:
            read = load_problem_on_rows(as_model(model), source(data), source(holdout), **asked)
            fitting = shares(progress, "Fitting rules")
            found = cover_rows(*read, most=rules, timeout=left(), progress=fitting)
        return outputs.saved(Rules.of(found))
    if rules is not None or holdout is not None:
        raise InputError("--rules and --holdout are about the rows of a table. Add --data FILE.")
    from flowcert_engine.preconditions.covering.cover import cover

    with time_limit(timeout, _to_gather(timeout)) as left:
        problem = load_problem(as_model(model), **asked)
        shown = derivation_steps(problem, exact) if steps else ()
        loaded, covering = load_certifier(certifier, set), shares(progress, "Covering")
        covered = cover(problem, loaded, exact=exact, timeout=left(), progress=covering)
    return outputs.saved(Cover.of(covered, steps=shown))


@job
def widen(
    model: ModelLike,
    input: Input | None,
    post: Texts = (),
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    set: Settings = (),
    within: File | None = None,
    epsilon: float | None = None,
    domain: TableLike | None = None,
    where: Texts = (),
    label_column: str | None = None,
    head: str | None = None,
    names: Texts | None = None,
    steps: bool = False,
    export: Files = (),
    plot: File | None = None,
    timeout: float = PRECONDITION_SECONDS,
    progress: Progress = silent,
) -> Widening:
    """A box and the few neuron signs under which the certifier proves the postcondition."""
    from flowcert_engine.preconditions.covering.widen import widen

    outputs = _Outputs.checked(export, MARGIN, plot)
    if any(Format.of(path) is not Format.JSON for path in outputs.exports):
        raise InputError(SIGNS_ONLY_IN_JSON)
    asked = _asked(input, post, within, epsilon, domain, where, names, label_column, head)
    with time_limit(timeout, _to_gather(timeout)) as left:
        problem = load_problem(as_model(model), **asked)
        shown = derivation_steps(problem) if steps else ()
        loaded, freeing = load_certifier(certifier, set), shares(progress, "Freeing neurons")
        found = widen(problem, loaded, timeout=left(), progress=freeing)
    return outputs.saved(Widening.of(found, steps=shown))


@job
def verify_path(
    model: ModelLike,
    input: Input | None,
    post: Texts = (),
    *,
    within: File | None = None,
    epsilon: float | None = None,
    domain: TableLike | None = None,
    where: Texts = (),
    label_column: str | None = None,
    head: str | None = None,
    names: Texts | None = None,
    exact: bool = False,
    steps: bool = False,
    timeout: float = PRECONDITION_SECONDS,
    progress: Progress = silent,
) -> Verification:
    """Whether every input of the box that takes the test input's path meets the postcondition."""
    from flowcert_engine.network.replay import Runner
    from flowcert_engine.preconditions.paths.verify import verify_path

    progress(Step("Following the path"))
    run, start = Runner(as_model(model)), time.monotonic()
    asked = _asked(input, post, within, epsilon, domain, where, names, label_column, head)
    with time_limit(timeout) as left:
        problem = load_problem(as_model(model), **asked)
        shown = derivation_steps(problem, exact) if steps else ()
        try:
            found = verify_path(problem, run, exact=exact, timeout=left())
        except Overrun:
            found = results.Verification(problem, Verdict.TIMEOUT, None, time.monotonic() - start)
    return Verification.of(found, steps=shown)


@job
def member(
    precondition: Precondition | File, input: Input, *, model: ModelLike | None = None
) -> Membership:
    """Which of some inputs meet a precondition, which must have been derived for any `model`."""
    loaded = (
        precondition if isinstance(precondition, Precondition) else load_precondition(precondition)
    )
    _require_model(loaded, model)
    table = read_inputs(_given(input), loaded.schema)
    return Membership(loaded, table, tuple(loaded.locate_written(table).tolist()))


@job
def save_precondition(precondition: Precondition, path: File, *, margin: float = MARGIN) -> None:
    """Export it as `.json`, `.vnnlib` or `.smt2`, by the path's ending."""
    refuse_losing(Path(path), ())
    content = _exported(precondition, Path(path), margin)
    write_atomically(Path(path), signed(Path(path), content, precondition.evidence))


@job
def load_precondition(path: File, *, model: ModelLike | None = None) -> Precondition:
    """Open a JSON export, for any `model`. `x in precondition` is then a run-time guard."""
    loaded = stored.load_precondition(Path(path))
    _require_model(loaded, model)
    return loaded


def _require_model(precondition: Precondition, model: ModelLike | None) -> None:
    if model is None:
        return
    own, given = fingerprint(precondition.evidence, "model"), as_model(model)
    if own is None or own.sha256 is None:
        raise InputError(
            f"The precondition does not record its model, so nothing shows that it is for {given}. "
            "Derive it again, or leave out --model."
        )
    if own.sha256 != (digest := model_digest(given)):
        raise InputError(
            f"The precondition says nothing of {given} (SHA-256 {digest:.12}): it was derived "
            f"for another model, {own.name!r} (SHA-256 {own.sha256!s:.12}). Derive it again."
        )


@dataclass(frozen=True)
class _Outputs:
    """JSON is exported first, since it can hold any result."""

    exports: list[Path]
    margin: float
    plot: Path | None

    @classmethod
    def checked(cls, export: Files, margin: float, plot: File | None) -> "_Outputs":
        """Before the work, and not after it."""
        paths = map(Path, [export] if isinstance(export, str | os.PathLike) else export)
        exports = sorted(paths, key=lambda each: Format.of(each) is not Format.JSON)
        if picture := optional_path(plot):
            picture_format(picture)
        return cls(exports, margin, picture)

    def saved(self, found: Saved) -> Saved:
        return with_files(found, self._files(found))

    def _files(self, found: Drawable) -> Iterator[tuple[Path, Callable[[], bytes]]]:
        for path in self.exports:
            yield path, partial(_exported, found.precondition, path, self.margin)
        if self.plot:
            yield self.plot, partial(drawn, found, picture_format(self.plot))


def _to_gather(timeout: float) -> float:
    """The time past its limit that a job gets to put together what it has found."""
    return 0.5 + timeout / 10


def _exported(precondition: Precondition, path: Path, margin: float) -> bytes:
    return formats.export(precondition, Format.of(path), margin).encode()


def _given(input: Input) -> str | Path | ArrayLike:
    return Path(input) if isinstance(input, os.PathLike) else input


def _asked(
    input: Input | None,
    post: Texts,
    within: File | None,
    epsilon: float | None,
    domain: TableLike | None,
    where: Texts,
    names: Texts | None,
    label_column: str | None,
    head: str | None,
) -> dict[str, Any]:
    """The keywords of `load_problem`."""
    return {
        "test_input": None if input is None else _given(input),
        "post": texts(post),
        "within": optional_path(within),
        "epsilon": epsilon,
        "domain": source(domain),
        "where": texts(where),
        "names": names_of(names),
        "label_column": label_column,
        "head": head,
    }
