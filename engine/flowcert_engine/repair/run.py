"""A repair from files to a file."""

import gzip
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from flowcert_engine.certifier import load_certifier
from flowcert_engine.data.schema import Schema
from flowcert_engine.network.graph import Network
from flowcert_engine.network.load import load_network
from flowcert_engine.network.source import Model
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.property import Box, Property
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.repair import behaviour
from flowcert_engine.repair.fitting import Fitter
from flowcert_engine.repair.graph import DenseGraph
from flowcert_engine.repair.loop import Loop
from flowcert_engine.repair.requirement import Requirement
from flowcert_engine.repair.results import Repair, RepairVerdict
from flowcert_engine.search.goal import is_empty
from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically
from flowcert_language.library import DEFAULT_CERTIFIER


def repair(
    model: Model,
    property: Path,
    output: Path,
    *,
    keep: Sequence[Path] = (),
    data: Path | None = None,
    domain: Path | None = None,
    certifier: str = DEFAULT_CERTIFIER,
    timeout: float = 300,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
    save: Callable[[Path, bytes], None] = write_atomically,
) -> Repair:
    """Write the model with new weights, for which the property and those to `keep` are proved.

    Behaviour is kept on the rows of `data`, or else on samples from the input box of `domain`.
    """
    start, rng = time.monotonic(), np.random.default_rng(seed)
    if data and domain:
        raise InputError("Both data and a domain were given. Give one of them.")
    network = load_network(model)
    properties = {path: _load_for(network, path) for path in (property, *keep)}
    graph = DenseGraph(model, network)
    original = graph.original
    if data:
        inputs = behaviour.inputs_from_table(data, Schema.of(network), rng)
    else:
        boxes = [box for each in properties.items() for box in _boxes(*each)]
        stated = _boxes(domain, _load_for(network, domain)) if domain else []
        inputs = behaviour.inputs_from_domain(original, boxes, stated, rng)
    requirements = [Requirement(*each, network, original, rng) for each in properties.items()]
    loop = Loop(
        graph,
        requirements,
        Fitter(original, requirements, inputs.anchors, rng),
        load_certifier(certifier),
        rng,
        start + timeout,
        progress or (lambda message: None),
    )
    verdict, reason = loop.run()
    if verdict is not RepairVerdict.HOLDS:
        return Repair(verdict, reason, time.monotonic() - start, loop.rounds)
    proved = loop.candidate.content
    packed = output.suffix.lower() == ".gz"
    save(output, gzip.compress(proved, mtime=0) if packed else proved)
    change = behaviour.change(original, loop.model)
    agreement = behaviour.agreement(original, loop.model, inputs)
    return Repair(verdict, reason, time.monotonic() - start, loop.rounds, output, change, agreement)


def _load_for(network: Network, path: Path) -> Property:
    property = load_property(path)
    try:
        check_fits(property, network)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return property


def _boxes(path: Path, property: Property) -> list[Box]:
    if boxes := [region.box for region in property.regions if not is_empty(region)]:
        return boxes
    raise InputError(f"{path} allows no input at all. Check its bounds.")
