"""Each job from paths to its result."""

import os
from collections.abc import Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from flowcert_engine.certifier import load_certifier
from flowcert_engine.network.load import load_network
from flowcert_engine.preconditions.covering import cover as covering
from flowcert_engine.preconditions.covering import widen as widening
from flowcert_engine.preconditions.formats import stored
from flowcert_engine.preconditions.formats.export import Format, export
from flowcert_engine.preconditions.paths.derive import derive
from flowcert_engine.preconditions.precondition import Precondition
from flowcert_engine.preconditions.problem import Problem, load_problem
from flowcert_engine.preconditions.results import Cover, Derivation, Widening
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.repair import run
from flowcert_engine.repair.results import Repair
from flowcert_engine.search import decide
from flowcert_engine.search.bounds import output_bounds
from flowcert_engine.search.results import OutputBounds, Result
from flowcert_language.checker.analysis import analyze
from flowcert_language.files import read_text, write_atomically
from flowcert_language.library import certifier_path
from flowcert_language.limits import MAX_BYTES
from flowcert_language.soundness.check import Check, check_analysis
from flowcert_language.soundness.service import Prover

File = str | os.PathLike[str]


def check(certifier: File) -> Check:
    """Type-check a certifier and prove its rules. Errors in its text are diagnostics."""
    analysis = analyze(read_text(certifier_path(os.fspath(certifier)), MAX_BYTES))
    with Prover() as prover:
        return check_analysis(analysis, prover)


def bounds(certifier: File, model: File, property: File) -> OutputBounds:
    """Bound a model's outputs over a property's inputs, in one pass."""
    loaded = load_certifier(os.fspath(certifier))
    return output_bounds(loaded, load_network(Path(model)), load_property(Path(property)))


def certify(
    certifier: File,
    model: File,
    property: File,
    *,
    single_pass: bool = False,
    timeout: float | None = 300,
) -> Result:
    """Decide a property of a model. `single_pass` makes no attack and splits nothing."""
    paths = Path(model), Path(property)
    return decide.certify(os.fspath(certifier), *paths, single_pass=single_pass, timeout=timeout)


def precondition(
    model: File,
    input: File | ArrayLike,
    post: str | Sequence[str] = (),
    *,
    within: File | None = None,
    epsilon: float | None = None,
    names: Sequence[str] | None = None,
    exact: bool = False,
    timeout: float = 60,
) -> Derivation:
    """The inputs that take a test input's activation path and meet the postcondition."""
    problem = _problem(model, input, post, within, epsilon, names)
    return derive(problem, exact=exact, timeout=timeout)


def cover(
    certifier: File,
    model: File,
    within: File,
    post: str | Sequence[str] = (),
    *,
    timeout: float = 60,
) -> Cover:
    """A union of regions in a property's input box on which the postcondition holds."""
    problem = _problem(model, None, post, within, None, None)
    return covering.cover(problem, load_certifier(os.fspath(certifier)), timeout=timeout)


def widen(
    certifier: File,
    model: File,
    input: File | ArrayLike,
    post: str | Sequence[str] = (),
    *,
    within: File | None = None,
    epsilon: float | None = None,
    timeout: float = 60,
) -> Widening:
    """A box and the few neuron signs under which the certifier proves the postcondition."""
    problem = _problem(model, input, post, within, epsilon, None)
    return widening.widen(problem, load_certifier(os.fspath(certifier)), timeout=timeout)


def save_precondition(precondition: Precondition, path: File) -> None:
    """Export it as `.json`, `.vnnlib` or `.smt2`, by the path's ending."""
    write_atomically(Path(path), export(precondition, Format.of(Path(path))).encode())


def load_precondition(path: File) -> Precondition:
    """Open a JSON export. `x in precondition` is then a run-time guard."""
    return stored.load_precondition(Path(path))


def repair(
    model: File,
    property: File,
    output: File,
    *,
    keep: Sequence[File] = (),
    data: File | None = None,
    domain: File | None = None,
    certifier: File = "twoslope",
    timeout: float = 300,
    seed: int = 0,
) -> Repair:
    """Write the model with new weights, if the property and those to `keep` are then proved."""
    return run.repair(
        Path(model),
        Path(property),
        Path(output),
        keep=[Path(each) for each in keep],
        data=_path(data),
        domain=_path(domain),
        certifier=os.fspath(certifier),
        timeout=timeout,
        seed=seed,
    )


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _problem(
    model: File,
    input: File | ArrayLike | None,
    post: str | Sequence[str],
    within: File | None,
    epsilon: float | None,
    names: Sequence[str] | None,
) -> Problem:
    given = Path(input) if isinstance(input, os.PathLike) else input
    texts = [post] if isinstance(post, str) else post
    return load_problem(Path(model), given, texts, _path(within), epsilon=epsilon, names=names)
