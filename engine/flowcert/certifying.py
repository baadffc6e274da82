"""One model and one property: its bounds, and its verdict.

The engine is imported only where the work is done, so a process that just waits stays small.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from flowcert.answers import Answer
from flowcert.arguments import CertifierLike, CertifierText, File, load_certifier, positive_seconds
from flowcert.defaults import SEARCH_SECONDS
from flowcert.jobs import job
from flowcert.limits import Progress, Step, seconds_left, silent, within
from flowcert_engine.batch.competition import result_text
from flowcert_engine.properties.property import Tensor
from flowcert_engine.reports.bounds import bounds_report, detailed_bounds
from flowcert_engine.reports.model import Report
from flowcert_engine.reports.verdicts import detailed_verdict, verdict_report
from flowcert_engine.search import results
from flowcert_engine.search.results import SLOW_STEP, Verdict
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting, write_atomically
from flowcert_language.library import DEFAULT_CERTIFIER
from flowcert_language.workers import WorkerCrashed, WorkerTimeout, available_cores

INPUT_SUFFIXES = (".cf", ".onnx", ".data", ".vnnlib", ".gz")


@dataclass(frozen=True, repr=False, kw_only=True)
class OutputBounds(Answer, results.OutputBounds):
    before_softmax: bool
    by_layer: bool = False

    def report(self, detailed: bool = False, previous: "OutputBounds | None" = None) -> Report:
        if detailed:
            return detailed_bounds(self, self.before_softmax, previous)
        return bounds_report(self, self.before_softmax, self.by_layer)


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(Answer, results.Result):
    """`bounds` are there if they were asked for, there was time, and the region has an input."""

    input_shape: tuple[int, ...] = ()
    tensors: tuple[Tensor, ...] = ()
    bounds: OutputBounds | None = None

    def report(self, detailed: bool = False, previous: "Result | None" = None) -> Report:
        if not detailed:
            return verdict_report(self)
        before = None if previous is None else previous.bounds
        outputs = None if self.bounds is None else self.bounds.report(True, before)
        return detailed_verdict(self, self.input_shape, outputs, previous)


@job
def bounds(
    model: File,
    property: File,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    layers: bool = False,
) -> OutputBounds:
    """Bound a model's outputs over a property's inputs, in one pass.

    With `layers`, the result shows each layer's figures when it is printed.
    """
    from flowcert_engine.network.load import load_network
    from flowcert_engine.properties.vnnlib import load_property
    from flowcert_engine.search.bounds import output_bounds

    loaded, network = load_certifier(certifier), load_network(Path(model))
    found = output_bounds(loaded, network, load_property(Path(property)))
    return OutputBounds.of(found, before_softmax=network.softmax, by_layer=layers)


@job
def certify(
    model: File,
    property: File,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    single_pass: bool = False,
    with_bounds: bool = False,
    timeout: float | None = SEARCH_SECONDS,
    progress: Progress = silent,
) -> Result:
    """Decide a property of a model. `single_pass` makes no attack and splits nothing.

    `with_bounds` adds the output bounds, from one more pass. The time limit covers loading.
    """
    positive_seconds(timeout)
    return _decide(
        _Question(certifier, model, property, single_pass, with_bounds), timeout, progress
    )


@job
def compete(
    model: File,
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
    refuse_overwriting(path, [Path(str(each)) for each in (certifier, model, property)])
    # An earlier instance's answer must not outlive an error or a kill in this one.
    write_atomically(path, b"unknown\n")
    found = _decide(_Question(certifier, model, property), timeout, progress)
    write_atomically(path, result_text(found, found.tensors).encode())
    return found


@dataclass(frozen=True)
class _Question:
    certifier: CertifierLike
    model: File
    property: File
    single_pass: bool = False
    with_bounds: bool = False


def _decide(question: _Question, timeout: float | None, progress: Progress) -> Result:
    start = time.monotonic()
    try:
        return within(timeout, progress, _search, question, start)
    except WorkerTimeout:
        verdict, reason = Verdict.TIMEOUT, SLOW_STEP
    except WorkerCrashed as crash:
        verdict = Verdict.UNKNOWN
        reason = f"The run was cut short: {crash}. Check that the machine has memory to spare."
    return Result(verdict, time.monotonic() - start, reason)


def _search(question: _Question, start: float, deadline: float, progress: Progress) -> Result:
    from flowcert_engine.certifier import start_loading
    from flowcert_language.soundness.service import Prover

    progress(Step("Loading"))
    certifier, model = question.certifier, Path(question.model)
    with Prover(workers=1) as prover:
        ready = (
            partial(load_certifier, certifier)
            if isinstance(certifier, CertifierText)
            else start_loading(os.fspath(certifier), prover)
        )
        from flowcert_engine.network.load import load_network
        from flowcert_engine.properties.vnnlib import load_property
        from flowcert_engine.search.bounds import output_bounds
        from flowcert_engine.search.verifier import Verifier, runner

        network, property = load_network(model), load_property(Path(question.property))
        verifier = Verifier(ready(), network, runner(model))
        verifier.prove(property, prover)
    progress(Step("Bounding"))
    found = verifier.decide(
        property,
        attack=not question.single_pass,
        split=not question.single_pass,
        timeout=seconds_left(deadline),
        progress=lambda share: progress(Step(f"{int(100 * share)}% of the region is safe", share)),
        cores=available_cores(),
    )
    result = Result.of(
        replace(found, seconds=time.monotonic() - start),
        input_shape=network.input_shape,
        tensors=property.tensors,
    )
    # After a time-out in the first pass, another pass would take as long again.
    if question.with_bounds and (found.margins or found.verdict is not Verdict.TIMEOUT):
        progress(Step("Bounding the outputs", 1, so_far=result))
        with suppress(InputError):  # The property allows no input.
            outputs = output_bounds(verifier.certifier, network, property)
            return replace(result, bounds=OutputBounds.of(outputs, before_softmax=network.softmax))
    return result
