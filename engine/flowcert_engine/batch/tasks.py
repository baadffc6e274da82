"""One instance with all that is needed to decide it, here or on another machine."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from flowcert_engine.batch.instance_list import Instance
from flowcert_engine.batch.journal import ERROR, InstanceResult
from flowcert_engine.batch.workers import start, within
from flowcert_engine.certifier import Certifier
from flowcert_engine.evidence import Fingerprint
from flowcert_engine.network.source import model_digest
from flowcert_engine.properties.relation import ties_inputs
from flowcert_engine.properties.vnnlib import PROPERTY_BYTES, load_query
from flowcert_engine.relations.claims import Claims
from flowcert_engine.relations.halves import decide_by_halves
from flowcert_engine.search.proofs import Proofs
from flowcert_engine.search.results import Result
from flowcert_engine.search.verifier import Verifier
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.files import read_bytes
from flowcert_language.workers import Worker, WorkerCrashed


@dataclass(frozen=True, eq=False)
class Task:
    instance: Instance
    certifier: Certifier
    proofs: Proofs
    single_pass: bool
    optimise: int = 0
    key: str = ""

    def failed(self, reason: str, seconds: float = 0.0) -> InstanceResult:
        names = self.instance.names
        return InstanceResult(*names, ERROR, seconds, reason, None, self.key, self.certifier.name)


def file_digest(path: Path, is_model: bool) -> str:
    """With a model's external data. It raises InputError for a file that cannot be read."""
    if is_model:
        return model_digest(path)
    return hashlib.sha256(read_bytes(path, PROPERTY_BYTES)).hexdigest()


def key_of(task: Task, digest: Callable[[Path, bool], str] = file_digest) -> str:
    """A result is reused only for the same files, certifier, options and version of Flowcert."""
    instance = task.instance
    question = {
        "files": (digest(instance.model, True), digest(instance.property, False)),
        "networks": [(name, digest(path, True)) for name, path in instance.networks],
        "certifier": task.certifier.digest,
        "proofs": sorted((rule, verdict.value) for rule, verdict in task.proofs.verdicts.items()),
        "options": (instance.timeout, task.single_pass, task.optimise),
        "version": version("flowcert"),
    }
    return hashlib.sha256(repr(question).encode()).hexdigest()


def with_files(
    evidence: dict[str, Any], task: Task, digest: Callable[[Path, bool], str]
) -> dict[str, Any]:
    """A run's evidence, with the hashes of this instance's own files."""
    instance = task.instance
    models = [("model", instance.model), *((f"network {x}", path) for x, path in instance.networks)]
    files = [Fingerprint(role, str(path), digest(path, True)) for role, path in models]
    files.append(Fingerprint("property", str(instance.property), digest(instance.property, False)))
    return evidence | {"inputs": [*evidence["inputs"], *map(asdict, files)]}


def solve(worker: Worker, task: Task) -> InstanceResult:
    """Whatever goes wrong is this instance's `error`, and the run goes on."""
    began = time.monotonic()
    try:
        start(worker)
        result = within(task.instance.timeout, worker, _decide, task)
        key = key_of(task)
    except WorkerCrashed as crash:
        return task.failed(f"The run was cut short: {crash}.", time.monotonic() - began)
    except (InputError, ProgramError) as error:
        return task.failed(str(error))
    except Exception as error:
        return task.failed(f"Flowcert failed with {error!r}. Please report this.")
    if key != task.key:  # Under this key, the result would be reused for other files.
        return task.failed(
            "Its files changed during the run, or a worker has other files or another version of "
            "Flowcert. Make them the same, and run again."
        )
    found = result.counterexample
    witness = {"input": list(found.input), "output": list(found.output)} if found else None
    margin = min((each.lower for each in result.margins), default=math.inf)
    return InstanceResult(
        *task.instance.names,
        result.verdict.value,
        result.seconds,
        result.reason,
        witness,
        task.key,
        task.certifier.name,
        margin if result.guaranteed and math.isfinite(margin) else None,
    )


def _decide(task: Task) -> Result:
    began = time.monotonic()
    result = _result(task, began + task.instance.timeout)
    return replace(result, seconds=time.monotonic() - began)


def _result(task: Task, deadline: float) -> Result:
    instance, certifier, search = task.instance, task.certifier, not task.single_pass
    query = load_query(instance.property)
    if len(query.networks) > 1 or instance.networks:
        claims = Claims.of_query(lambda: certifier, query, instance.model, dict(instance.networks))
        return claims.decide(search, deadline - time.monotonic(), proofs=task.proofs)[0]
    verifier = Verifier.for_model(certifier, instance.model, task.proofs)
    if search and ties_inputs(query):
        problem = certifier, instance.model, verifier.network, query
        found = decide_by_halves(*problem, deadline - time.monotonic(), proofs=task.proofs)
        if found is not None:
            return found
    left = deadline - time.monotonic()
    return verifier.decide(query, attack=search, split=search, timeout=left, optimise=task.optimise)
