"""`flowcert precondition`"""

import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowcert_cli.arguments import JsonOption, ModelArgument
from flowcert_cli.places import placing_faults
from flowcert_cli.terminal import finish, print_json, progress_bar
from flowcert_engine.figures import picture_format
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting, write_atomically

if TYPE_CHECKING:
    from flowcert_engine.preconditions.problem import Problem
    from flowcert_engine.preconditions.results import Outcome


def command(
    model: ModelArgument,
    test_input: Annotated[
        str | None,
        typer.Option(
            "--input", metavar="1,2|FILE", help="The test input: numbers, CSV, .npy or .npz."
        ),
    ] = None,
    post: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help='A postcondition such as "5 < Y_0 < 7", or winner, or safe. Repeat for more. '
            "The default is the safe side of --within, or else that the winning class still wins.",
        ),
    ] = None,
    within: Annotated[
        Path | None, typer.Option(metavar="PROPERTY", help="Keep to this property's box of inputs.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(metavar="E", help="Keep to within E of the test input.")
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="A,B", help="A name for each input, or a file of them.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Work in fractions.")] = False,
    steps: Annotated[bool, typer.Option("--steps", help="Print the derivation first.")] = False,
    cover: Annotated[
        bool, typer.Option("--cover", help="Cover the box with regions. Ctrl-C stops and reports.")
    ] = False,
    certifier: Annotated[
        str,
        typer.Option("--certifier", metavar="CERTIFIER", help="What decides boxes for --cover."),
    ] = "deeppoly",
    widen: Annotated[
        str | None,
        typer.Option(metavar="CERTIFIER", help="Keep only the neuron signs that its proof needs."),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Decide the postcondition for the path in the box.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="Stop with what is found by then.")
    ] = 60,
    export: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Save it as .json, .vnnlib or .smt2. Repeat for more."),
    ] = None,
    margin: Annotated[
        float, typer.Option(metavar="E", min=0, help="How far a .vnnlib's rows are moved inward.")
    ] = 1e-6,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it as .png, .svg or .pdf.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Derive inputs on which a postcondition holds.

    It follows a test input's activation path, and substitutes back to linear rows on the inputs.
    """
    from flowcert_cli.reports.preconditions import outcome_text, section_text, status_of
    from flowcert_engine.preconditions.inputs import read_names
    from flowcert_engine.preconditions.outcome_json import outcome_json
    from flowcert_engine.preconditions.problem import load_problem
    from flowcert_engine.preconditions.steps import derivation_steps

    exports = export or []
    _check_choices(cover, widen is not None, verify, exact, exports, plot)
    read = [model, within, *(Path(each) for each in (test_input, names, widen, certifier) if each)]
    for path in filter(None, [*exports, plot]):
        refuse_overwriting(path, read)
    problem = load_problem(
        model, test_input, post or (), within, epsilon=epsilon, names=read_names(names)
    )
    derivation = derivation_steps(problem, exact) if steps else ()
    covering = certifier if cover else None
    activity = "Covering" if cover else "Freeing neurons" if widen else "Removing rows"
    with placing_faults(widen or certifier), progress_bar(activity) as bar:
        outcome = _run(problem, model, covering, widen, verify, exact, timeout, bar)
    if as_json:
        print_json(outcome_json(outcome) | ({"steps": [*map(asdict, derivation)]} if steps else {}))
    else:
        print("\n\n".join([*map(section_text, derivation), outcome_text(outcome)]))
    _save(outcome, exports, margin, plot)
    finish(status_of(outcome))


def _check_choices(
    cover: bool, widen: bool, verify: bool, exact: bool, exports: list[Path], plot: Path | None
) -> None:
    from flowcert_engine.preconditions.formats.export import SIGNS_ONLY_IN_JSON, Format

    formats = {Format.of(path) for path in exports}
    if cover + widen + verify > 1:
        raise InputError("--cover, --widen and --verify are separate jobs. Choose one.")
    if verify and (exports or plot):
        raise InputError("--verify gives a verdict, not a region. Leave out --export and --plot.")
    if widen and exact:
        raise InputError("--widen has no rows to give in fractions. Leave out --exact.")
    if widen and formats - {Format.JSON}:
        raise InputError(SIGNS_ONLY_IN_JSON)
    if plot:
        picture_format(plot)


def _run(
    problem: "Problem",
    model: Path,
    covering: str | None,
    widening: str | None,
    verify: bool,
    exact: bool,
    timeout: float,
    progress: Callable[[float], None],
) -> "Outcome":
    """Each job's imports are its own, so that one path never loads the prover."""
    if covering is not None:
        from flowcert_engine.certifier import load_certifier
        from flowcert_engine.preconditions.covering.cover import cover

        certifier = load_certifier(covering)
        return cover(problem, certifier, exact=exact, timeout=timeout, progress=progress)
    if widening is not None:
        from flowcert_engine.certifier import load_certifier
        from flowcert_engine.preconditions.covering.widen import widen

        return widen(problem, load_certifier(widening), timeout=timeout, progress=progress)
    if verify:
        from flowcert_engine.network.replay import Replay
        from flowcert_engine.preconditions.paths.verify import verify_path

        replay = cache(lambda: Replay(model))
        return verify_path(problem, lambda x: replay().run(x), exact=exact, timeout=timeout)
    from flowcert_engine.preconditions.paths.derive import derive

    return derive(problem, exact=exact, timeout=timeout, progress=progress)


def _save(outcome: "Outcome", exports: list[Path], margin: float, picture: Path | None) -> None:
    """JSON goes first, since it can hold any result."""
    from flowcert_engine.preconditions.formats.export import Format, export
    from flowcert_engine.preconditions.plot import plot
    from flowcert_engine.preconditions.results import Verification

    if isinstance(outcome, Verification):
        return
    sys.stdout.flush()
    for path in sorted(exports, key=lambda each: Format.of(each) is not Format.JSON):
        write_atomically(path, export(outcome.precondition, Format.of(path), margin).encode())
        print(f"Wrote {path}", file=sys.stderr)
    if picture:
        write_atomically(picture, plot(outcome, picture_format(picture)))
        print(f"Wrote {picture}", file=sys.stderr)
