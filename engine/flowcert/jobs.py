"""What every job does around its own work."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from flowcert.answers import JobError
from flowcert.arguments import CertifierLike, placing_faults, starts_with_certifier
from flowcert_language.errors import InputError

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found", covariant=True)


class Job(Protocol[Arguments, Found]):
    """A certifier may stand before the model, as on the command line."""

    @overload
    def __call__(self, *args: Arguments.args, **options: Arguments.kwargs) -> Found: ...

    @overload
    def __call__(
        self, certifier: CertifierLike, /, *args: Arguments.args, **options: Arguments.kwargs
    ) -> Found: ...


def job(work: Callable[Arguments, Found]) -> Job[Arguments, Found]:
    """Takes a leading certifier, places its faults, and words errors for a Python caller."""
    parameters = inspect.signature(work).parameters
    operands = [name for name, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]

    @wraps(work)
    def run(*given: Any, **options: Any) -> Any:
        certifier = None
        if "certifier" in parameters and "certifier" not in operands:
            room = next((i for i, name in enumerate(operands) if name in options), len(operands))
            if "certifier" not in options and starts_with_certifier(given, room):
                options["certifier"], given = given[0], given[1:]
            certifier = options.get("certifier", parameters["certifier"].default)
        try:
            with placing_faults(certifier) if certifier else nullcontext():
                return work(*given, **options)
        except JobError:
            raise
        except InputError as error:
            raise JobError(str(error)) from None

    return cast(Job[Arguments, Found], run)
