"""`flowcert check`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import flowcert
from flowcert.reports import as_text
from flowcert_cli.arguments import (
    JsonOption,
    SetOption,
)
from flowcert_cli.terminal import finish, name_files, remark, show


def command(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Certifiers, folders of them, or bundled names."),
    ],
    no_prove: Annotated[
        bool, typer.Option("--no-prove", help="Check only the syntax and the types.")
    ] = False,
    upstream: Annotated[
        bool,
        typer.Option(
            "--upstream", help="Also list what the authors' tool refuses or reads otherwise."
        ),
    ] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither read nor store cached verdicts.")
    ] = False,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The time limit for one rule.  [default: 10]"),
    ] = None,
    smt2: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the queries, for a second solver.")
    ] = None,
    witness: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a tiny model and property for each refuted rule."),
    ] = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Type-check certifiers and prove their rules sound.

    Exits with 0 if every rule is proved, 1 for an error or a refuted rule, 2 for an unreadable
    file, and 3 if a rule is undecided.
    """

    def stream(check: "flowcert.Check") -> None:
        if check.unreadable:
            remark(f"error: {check.unreadable}")
        elif not as_json and (text := as_text(replace(check.report(), paragraphs=()))):
            print(text, end="\n\n", flush=True)

    checks = flowcert.check_all(
        paths,
        set=settings or (),
        prove=not no_prove,
        upstream=upstream,
        cached=not no_cache,
        timeout=timeout,
        smt2=smt2,
        witness=witness,
        each=stream,
    )
    if as_json:
        finish(show(checks, as_json))
    if summary := as_text(report := replace(checks.report(), sections=())):
        print(summary)
    name_files(checks)
    finish(report.status)
