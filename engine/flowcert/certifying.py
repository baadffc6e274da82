"""One model and one property: its bounds, and its verdict.

The engine is imported only where the work is done, so a process that just waits stays small.
"""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowcert.answers import Answer, signed
from flowcert.arguments import (
    CertifierLike,
    CertifierText,
    File,
    Number,
    Settings,
    TableLike,
    Texts,
    constants_of,
    load_certifier,
    named_models,
    names_of,
    optional_path,
    positive_seconds,
    source,
    steps,
    texts,
)
from flowcert.bounding import OutputBounds
from flowcert.calls import evidence_now
from flowcert.defaults import SEARCH_SECONDS
from flowcert.jobs import job
from flowcert.limits import Progress, Step, cut_short, seconds_left, silent, within
from flowcert_engine.batch.competition import result_text
from flowcert_engine.data.terms import Pairing, Statement, Terms
from flowcert_engine.network.source import Model, ModelLike, as_model, listed_models, model_files
from flowcert_engine.properties.outline import Outline, outline
from flowcert_engine.properties.property import Property, Tensor
from flowcert_engine.properties.relation import ties_inputs
from flowcert_engine.reports.model import Json, Report, Section
from flowcert_engine.reports.questions import property_question
from flowcert_engine.reports.relations import relation_question, relation_report
from flowcert_engine.reports.verdicts import detailed_verdict, verdict_report
from flowcert_engine.search import results
from flowcert_engine.search.results import SLOW_STEP, Status, Verdict
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting, write_atomically
from flowcert_language.library import DEFAULT_CERTIFIER
from flowcert_language.workers import WorkerCrashed, WorkerTimeout, available_cores

if TYPE_CHECKING:
    from flowcert_engine.certifier import Certifier
    from flowcert_engine.network.graph import Network
    from flowcert_engine.relations.claims import Claims

SECOND_PASS_SECONDS = 5.0
INPUT_SUFFIXES = (".cf", ".onnx", ".data", ".vnnlib", ".gz")


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(Answer, results.Result):
    """`bounds` are there if they were asked for, there was time, and the region has an input."""

    input_shape: tuple[int, ...] = ()
    tensors: tuple[Tensor, ...] = ()
    bounds: OutputBounds | None = None
    statement: Statement | None = None
    pairing: Pairing | None = None
    outline: Outline | None = None

    @property
    def named_counterexample(self) -> dict[str, object] | None:
        """Its inputs by name, where the question was asked in names."""
        found = self.counterexample
        return self.statement.named_inputs(found.input) if found and self.statement else None

    @property
    def runs(self) -> list[dict[str, Any]] | None:
        """The `inputs` and `outputs` by name of each `run` of a counterexample that has several."""
        found = self.counterexample
        return self.pairing.named(found.input, found.output) if found and self.pairing else None

    def question(self) -> Sequence[str | Section]:
        if self.pairing:
            return relation_question(self.pairing)
        return [*property_question(self.outline, self.statement)]

    def report(self, detailed: bool = False, previous: "Result | None" = None) -> Report:
        if self.pairing:
            return relation_report(self, self.pairing, detailed, previous)
        if not detailed:
            return verdict_report(self, self.statement)
        before = None if previous is None else previous.bounds
        outputs = None if self.bounds is None else self.bounds.report(True, before)
        return detailed_verdict(self, self.input_shape, outputs, previous, self.statement)


@job
def certify(
    model: ModelLike,
    property: File | None = None,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    set: Settings = (),
    domain: TableLike | None = None,
    where: Texts = (),
    post: Texts = (),
    monotone: Texts = (),
    ignore: Texts = (),
    same_as: ModelLike | None = None,
    tolerance: Number | None = None,
    network: Texts | Mapping[str, File] = (),
    names: Texts | None = None,
    label_column: str | None = None,
    head: str | None = None,
    save_property: File | None = None,
    single_pass: bool = False,
    optimise: int = 0,
    with_bounds: bool = False,
    timeout: float | None = SEARCH_SECONDS,
    progress: Progress = silent,
) -> Result:
    """Decide a property of a model. `single_pass` makes no attack and splits nothing.

    In place of a `property` file, the ranges of the `domain` table and the conditions in `where`
    give the region, and `post` says what must hold there. Or `monotone`, `ignore` or `same_as`
    compares two runs there, within any `tolerance`. For a file that declares several networks,
    `network` gives the other models by name.
    `optimise` gives each bound of the first pass so many steps on the free parameters.
    `with_bounds` adds the output bounds and the lost margin. The time limit covers loading.
    """
    positive_seconds(timeout)
    terms = Terms(
        optional_path(property),
        source(domain),
        texts(where),
        texts(post),
        names_of(names),
        label_column,
        head,
        texts(monotone),
        texts(ignore),
        None if same_as is None else as_model(same_as),
        tolerance,
        named_models(network),
    )
    terms.require_region()
    terms.check()
    if optimise and terms.relations():
        raise InputError(f"--optimise does not go with {terms.relations()[0]}. Leave it out.")
    saved = optional_path(save_property)
    if saved and saved.suffix.lower() != ".vnnlib":
        raise InputError(f"--save-property writes VNN-LIB. End {saved} in .vnnlib.")
    question = _Question(
        certifier,
        as_model(model),
        terms,
        single_pass,
        with_bounds,
        saved,
        evidence_now(),
        set,
        steps(optimise),
    )
    return _decide(question, timeout, progress)


@job
def compete(
    model: ModelLike,
    property: File,
    result: File,
    timeout: float,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    progress: Progress = silent,
) -> Result:
    """Decide a property, and write VNN-COMP's `result` file."""
    positive_seconds(timeout)
    path = Path(result)
    if path.suffix.lower() in INPUT_SUFFIXES and path.is_file():
        raise InputError(
            f"RESULT is {path}, which looks like an input. Check the order of the arguments."
        )
    named = listed_models(str(model), Path) if isinstance(model, Path) else {}
    refuse_overwriting(path, [file for each in named.values() for file in model_files(each)])
    # An earlier instance's answer must not outlive an error or a kill in this one.
    write_atomically(path, b"unknown\n")
    first, terms = (
        as_model(next(iter(named.values()), model)),
        Terms(Path(property), networks=named),
    )
    found = _decide(_Question(certifier, first, terms), timeout, progress)
    write_atomically(path, result_text(found, found.tensors).encode())
    return found


@dataclass(frozen=True)
class _Question:
    certifier: CertifierLike
    model: Model
    terms: Terms
    single_pass: bool = False
    with_bounds: bool = False
    saved: Path | None = None
    evidence: Json | None = None
    settings: Settings = ()
    optimise: int = 0


def _decide(question: _Question, timeout: float | None, progress: Progress) -> Result:
    start = time.monotonic()
    try:
        return within(timeout, progress, _search, question, start)
    except WorkerTimeout:
        verdict, reason = Verdict.TIMEOUT, SLOW_STEP
    except WorkerCrashed as crash:
        verdict, reason = Verdict.UNKNOWN, cut_short(crash)
    return Result(verdict, time.monotonic() - start, reason)


def _save(question: _Question, text: Callable[[], str]) -> None:
    """Before the search, so that a time-out does not cost the file."""
    if question.saved:
        content = text().encode(errors="replace")
        write_atomically(question.saved, signed(question.saved, content, question.evidence))


def _stated(
    question: _Question, query: Property | None, network: "Network"
) -> tuple[Property, Statement | None]:
    if query and not question.saved:
        return query, None  # Without loading the parser of conditions.
    from flowcert_engine.data.domain import property_text, read_property

    property, statement = read_property(question.terms, network)
    _save(question, lambda: property_text(property, statement))
    return property, statement


def _claims(
    question: _Question, query: Property | None, ready: Callable[[], "Certifier"]
) -> "Claims | None":
    """Those about several runs, if that is what is asked."""
    terms, model = question.terms, question.model
    if not terms.relations() and not terms.networks and not (query and len(query.networks) > 1):
        return None
    from flowcert_engine.relations.claims import Claims

    if query:
        return Claims.of_query(ready, query, model, terms.networks)
    return Claims.of_terms(ready, terms, [model, *filter(None, [terms.same_as])])


def _telling(progress: Progress) -> Callable[[Status], None]:
    return lambda status: progress(Step(str(status), status.decided))


def _search(question: _Question, start: float, deadline: float, progress: Progress) -> Result:
    from flowcert_engine.certifier import start_loading
    from flowcert_language.soundness.service import Prover

    progress(Step("Loading"))
    certifier, model = question.certifier, question.model
    with Prover(workers=1) as prover:
        ready = (
            partial(load_certifier, certifier, question.settings)
            if isinstance(certifier, CertifierText)
            else start_loading(os.fspath(certifier), prover, constants_of(question.settings))
        )
        from flowcert_engine.network.heads import probabilities
        from flowcert_engine.network.load import load_network
        from flowcert_engine.network.replay import Runner
        from flowcert_engine.properties.vnnlib import load_query
        from flowcert_engine.search.bounds import output_bounds
        from flowcert_engine.search.verifier import Verifier

        terms, written = question.terms, (question.saved,) if question.saved else ()
        query = load_query(terms.property) if terms.property and not terms.is_typed() else None
        if claims := _claims(question, query, ready):
            _save(question, claims.to_vnnlib)
            ready()
            progress(Step("Bounding"))
            decided, pairing = claims.decide(
                not question.single_pass,
                seconds_left(deadline),
                _telling(progress),
                available_cores(),
            )
            decided = replace(decided, seconds=time.monotonic() - start)
            return Result.of(
                decided, tensors=query.tensors if query else (), pairing=pairing, written=written
            )
        network = load_network(model, lambda: ready().declared)
        property, statement = _stated(question, query, network)
        verifier = Verifier(ready(), network, Runner(model, ready().declared))
        verifier.prove(property, prover)
    progress(Step("Bounding"))
    if question.with_bounds:  # Where the margin went matters most after a search has failed.
        deadline -= min(SECOND_PASS_SECONDS, max(deadline - time.monotonic(), 0) / 10)
    found = None
    if not question.single_pass and ties_inputs(property):
        from flowcert_engine.relations.halves import decide_by_halves

        limits = seconds_left(deadline), _telling(progress), available_cores()
        found = decide_by_halves(verifier.certifier, model, network, property, *limits)
    if found is None:
        found = verifier.decide(
            property,
            attack=not question.single_pass,
            split=not question.single_pass,
            timeout=seconds_left(deadline),
            progress=_telling(progress),
            optimise=question.optimise,
            cores=available_cores(),
        )
    result = Result.of(
        replace(found, seconds=time.monotonic() - start),
        input_shape=network.input_shape,
        tensors=property.tensors,
        statement=statement,
        outline=outline(property),
        written=written,
    )
    # After a time-out in the first pass, another pass would take as long again.
    if question.with_bounds and (found.margins or found.verdict is not Verdict.TIMEOUT):
        progress(Step("Bounding the outputs", 1, so_far=result))
        with suppress(InputError):  # The property allows no input.
            outputs = output_bounds(verifier.certifier, network, property, question.optimise)
            after = probabilities(network, outputs.lower, outputs.upper)
            bounds = OutputBounds.of(outputs, before_softmax=network.softmax, probabilities=after)
            progress(Step("Charging the lost margin", 1, so_far=replace(result, bounds=bounds)))
            from flowcert_engine.precision.inspection import Inspection

            losses = Inspection(verifier.certifier, network, property, 0).losses()
            return replace(result, bounds=replace(bounds, losses=losses))
    return result
