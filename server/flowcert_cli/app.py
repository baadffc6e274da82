"""The entry point of `flowcert`. What only a job needs is imported late, so `--help` is quick."""

import atexit
import gc
import os
import shlex
import sys
from collections.abc import Callable
from importlib import import_module
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from flowcert.reports import WIDTH, Status, inert, wrapped
from flowcert_cli.arguments import ReportOption
from flowcert_cli.streams import guard_streams
from flowcert_cli.terminal import finish
from flowcert_cli.usage import PlainCommand
from flowcert_language.errors import InputError, ProgramError

COMMANDS = (
    "init",
    "check",
    "format",
    "bounds",
    "compare",
    "certify",
    "radius",
    "compete",
    "precondition",
    "member",
    "repair",
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"flowcert {version('flowcert')}")
        finish(Status.DONE)


def _overview(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Write, prove and run neural-network certifiers.

    Start with `flowcert init DIR`. The exit status is 0 for proved, holds or done; 1 for an error
    in a certifier, refuted or violated; 2 for bad usage or an unreadable file; 3 for undecided.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_overview,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": WIDTH},
    )
    for name in COMMANDS:
        command = import_module(f"flowcert_cli.commands.{name}").command
        app.command(name, cls=PlainCommand)(_invoked(command))
    return app


def _invoked(command: Callable[..., None]) -> Callable[..., None]:
    """The evidence gets the command line, and whatever takes `--json` takes `--report` too."""

    def run(report: Path | None = None, **options: Any) -> None:
        from flowcert.calls import invoked_as

        with invoked_as(shlex.join(["flowcert", *sys.argv[1:]]), report):
            command(**options)

    parameters = [*signature(command).parameters.values()]
    if any(each.name == "as_json" for each in parameters):
        parameters.append(
            Parameter("report", Parameter.KEYWORD_ONLY, default=None, annotation=ReportOption)
        )
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(run)["__signature__"], run.__doc__ = Signature(parameters), command.__doc__
    return run


def main() -> None:
    guard_streams()
    # Python's last collection would take every module apart, which is a quarter of a short run.
    atexit.register(gc.freeze)
    try:
        build_app()()
    except InputError as error:
        from flowcert.answers import wording_of

        _fail(wording_of(error), Status.BAD_INPUT)
    except ProgramError as error:
        _fail(str(error), Status.FAILED)
    except MemoryError:
        _fail("The machine ran out of memory. Free some, or use a smaller model.", Status.UNDECIDED)
    except Exception as error:
        if os.environ.get("FLOWCERT_DEBUG"):
            raise
        # Python's own status for an exception is 1, which would read as a verdict.
        _fail(
            f"A bug in Flowcert stopped the run ({type(error).__name__}: {error}). "
            "Run it with FLOWCERT_DEBUG=1, and report what that prints.",
            Status.UNDECIDED,
        )


def _fail(message: str, status: Status) -> NoReturn:
    text = inert(f"error: {message}")
    # Piped, an error stays on one line, for the tools that read it.
    print(wrapped(text) if sys.stderr.isatty() else text, file=sys.stderr)
    sys.exit(status)
