"""What every job does around its own work."""

import inspect
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from flowcert.answers import Answer, JobError, with_files
from flowcert.arguments import CertifierLike, placing_faults, starts_with_certifier
from flowcert.calls import CURRENT, MODELS, Call, begin, with_new_model
from flowcert.conforming import conformed
from flowcert.limits import OutOfTime, Overrun
from flowcert_engine.network.source import as_model
from flowcert_language.errors import InputError
from flowcert_language.workers import WorkerTimeout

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
    """Checks the arguments and the outputs, adds the evidence, and words errors for Python."""
    signature = inspect.signature(work)

    @wraps(work)
    def run(*given: Any, **options: Any) -> Any:
        try:
            bound = _bound(signature, given, options)
            named = list(bound.arguments)
            bound.apply_defaults()
            return _within(begin(work.__name__, bound.arguments, named), work, bound)
        except JobError:
            raise
        except InputError as error:
            raise JobError(str(error)) from None

    return cast(Job[Arguments, Found], run)


def _bound(
    signature: inspect.Signature, given: tuple[Any, ...], options: dict[str, Any]
) -> inspect.BoundArguments:
    parameters = signature.parameters
    operands = [name for name, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]
    if "certifier" in parameters.keys() - {*operands, *options}:
        room = next((i for i, name in enumerate(operands) if name in options), len(operands))
        if starts_with_certifier(given, room):
            options, given = options | {"certifier": given[0]}, given[1:]
    bound = signature.bind(*given, **options)
    for name, value in bound.arguments.items():
        if name in MODELS and value is not parameters[name].default:
            bound.arguments[name] = as_model(value)
        else:
            bound.arguments[name] = conformed(name, value, parameters[name].annotation)
    return bound


def _within(call: Call, work: Callable[..., Any], bound: inspect.BoundArguments) -> Any:
    certifier, token, start = bound.arguments.get("certifier"), CURRENT.set(call), time.monotonic()
    try:
        with placing_faults(certifier) if certifier else nullcontext():
            found = work(*bound.args, **bound.kwargs)
    except (Overrun, WorkerTimeout):
        raise OutOfTime(time.monotonic() - start, call) from None
    finally:
        CURRENT.reset(token)
    if not isinstance(found, Answer):
        return found
    found = replace(
        found, call=with_new_model(call) if "output" in call.arguments and found else call
    )
    return with_files(found, [(call.page, lambda: found.to_html().encode())] if call.page else ())
