"""One call from files to a verdict, within a hard time limit.

The engine is imported only where the work is done, so a process that just waits stays small.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flowcert_engine.properties.property import Property
from flowcert_engine.search.results import SLOW_STEP, Result, Verdict
from flowcert_language.workers import Worker, WorkerCrashed, WorkerTimeout, available_cores

if TYPE_CHECKING:
    from flowcert_engine.certifier import Certifier

# How long past the limit the search may take to stop by itself and say how far it got.
GRACE_SECONDS = 0.4


def hard_limit(seconds: float) -> float | None:
    """When to kill a job that should stop by itself after so long. None is never."""
    return seconds + GRACE_SECONDS if seconds < threading.TIMEOUT_MAX / 2 else None


def certify(
    certifier: "Certifier | str",
    model: Path,
    property: Property | Path,
    *,
    single_pass: bool = False,
    timeout: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> Result:
    """Decide a property of an ONNX model. `progress` gets the share of the region shown safe.

    With a time-out, which covers loading, the work runs in a child process that can be killed.
    """
    start = time.monotonic()
    if timeout is None or hard_limit(timeout) is None:
        result = _certify(certifier, model, property, single_pass, None, progress)
        return replace(result, seconds=time.monotonic() - start)
    job = (certifier, model, property, single_pass, start + timeout)
    try:
        with Worker() as worker:
            result = worker.call(_certify, *job, timeout=hard_limit(timeout), progress=progress)
    except WorkerTimeout:
        result = Result(Verdict.TIMEOUT, 0, SLOW_STEP)
    except WorkerCrashed as crash:
        reason = f"The run was cut short: {crash}. Check that the machine has memory to spare."
        result = Result(Verdict.UNKNOWN, 0, reason)
    return replace(result, seconds=time.monotonic() - start)


def _certify(
    certifier: "Certifier | str",
    model: Path,
    property: Property | Path,
    single_pass: bool,
    deadline: float | None,
    progress: Callable[[float], None] | None = None,
) -> Result:
    from flowcert_engine.certifier import start_loading
    from flowcert_language.soundness.service import Prover

    with Prover(workers=1) as prover:
        ready = (
            start_loading(certifier, prover) if isinstance(certifier, str) else lambda: certifier
        )
        from flowcert_engine.network.load import load_network
        from flowcert_engine.properties.vnnlib import load_property
        from flowcert_engine.search.verifier import Verifier, runner

        network = load_network(model)
        loaded = property if isinstance(property, Property) else load_property(property)
        verifier = Verifier(ready(), network, runner(model))
        verifier.prove(loaded, prover)
    return verifier.decide(
        loaded,
        attack=not single_pass,
        split=not single_pass,
        timeout=None if deadline is None else deadline - time.monotonic(),
        progress=progress,
        cores=available_cores(),
    )
