"""A repair from files to a file."""

import gzip
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flowcert_engine.certifier import load_certifier
from flowcert_engine.data.domain import read_property
from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import Source, read_table
from flowcert_engine.data.terms import Terms
from flowcert_engine.network.graph import Network
from flowcert_engine.network.load import load_network
from flowcert_engine.network.signature import Final
from flowcert_engine.network.source import Model
from flowcert_engine.properties.classes import class_head, class_heads
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.property import Box, Property
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.repair import behaviour
from flowcert_engine.repair.fitting import Fitter
from flowcert_engine.repair.graph import DenseGraph
from flowcert_engine.repair.loop import RepairLoop
from flowcert_engine.repair.requirement import Requirement
from flowcert_engine.repair.results import Repair, RepairVerdict
from flowcert_engine.search.goal import is_empty
from flowcert_language.constants import Constants
from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically
from flowcert_language.library import DEFAULT_CERTIFIER

# Beside a property, any other file given as the domain is a property too.
TABLES = frozenset({"csv", "tsv", "npy", "npz"})


def repair(
    model: Model,
    property: Path | None,
    output: Path,
    *,
    keep: Sequence[Path] = (),
    data: Source = None,
    domain: Source = None,
    certifier: str = DEFAULT_CERTIFIER,
    constants: Constants | None = None,
    evidence: dict[str, Any] | None = None,
    timeout: float = 300,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
    save: Callable[[Path, bytes], None] = write_atomically,
    **typed: Any,
) -> Repair:
    """Write the model with new weights, for which the property and those to `keep` are proved.

    `typed` are fields of `Terms`. Without a property file, the region is that of the `domain` table
    or else of `data`. Behaviour is kept on the rows of `data`, or else on the `domain`.
    """
    start, rng = time.monotonic(), np.random.default_rng(seed)
    if property and data is not None and domain is not None:
        raise InputError("Both data and a domain were given. Give one of them.")
    network, terms = load_network(model), Terms(property, **typed)
    graph = DenseGraph(model, network)
    if evidence:
        graph.record(evidence)
    is_box = (
        isinstance(domain, Path)
        and bool(property)
        and not TABLES & {*domain.name.lower().split(".")[1:]}
    )
    rows = domain if data is None and not is_box else data
    head = class_head(network, terms.head) if terms.head or len(class_heads(network)) == 1 else None
    schema = Schema.of(network, terms.names, head)
    table = None if rows is None else read_table(rows, schema, terms.label_column)
    terms = replace(terms, domain=None if property else data if domain is None else domain)
    if terms.domain is None and table:  # The table still names the inputs.
        terms = replace(terms, label_column=None, names=table.names if terms.is_typed() else None)
    stated = [_stated(terms, network), *((path.name, _load_for(network, path)) for path in keep)]
    if table:
        title = str(rows) if isinstance(rows, Path) else "the table"
        inputs = behaviour.inputs_from_table(table, title, rng)
    else:
        boxes = [box for each in stated for box in _boxes(*each)]
        given = _boxes(domain.name, _load_for(network, domain)) if is_box else []
        inputs = behaviour.inputs_from_domain(graph.original, boxes, given, rng)
    requirements = [Requirement(*each, network, graph.original, rng) for each in stated]
    are_logits = [each.final in (Final.SIGMOID, Final.SOFTMAX) for each in network.heads] == [True]
    loop = RepairLoop(
        graph,
        requirements,
        Fitter(graph.original, requirements, inputs.kept, are_logits, rng),
        load_certifier(certifier, constants or {}),
        rng,
        start + timeout,
        progress or (lambda message: None),
    )
    verdict, reason = loop.run()
    found = Repair(verdict, reason, time.monotonic() - start, loop.rounds)
    if verdict is not RepairVerdict.HOLDS:
        return found
    proved, pair = loop.candidate.content, (network, load_network(loop.candidate))
    save(output, gzip.compress(proved, mtime=0) if output.suffix.lower() == ".gz" else proved)
    return replace(
        found,
        output=output,
        change=behaviour.change(graph.original, loop.model),
        agreement=behaviour.agreement(pair, head, inputs),
        accuracy=behaviour.accuracy(pair, head, table.inputs, table.labels) if table else None,
        held_out_accuracy=behaviour.accuracy(pair, head, inputs.held_out, inputs.labels),
    )


def _stated(terms: Terms, network: Network) -> tuple[str, Property]:
    """The property to repair, and its name."""
    if terms.property and not terms.is_typed():
        return terms.property.name, _load_for(network, terms.property)
    if terms.property is None and terms.domain is None and not terms.where:
        raise InputError("Nothing gives the region. Add a PROPERTY, --domain FILE or --where.")
    property, statement = read_property(terms, network)
    assert statement is not None
    return f"{statement.post or 'the property'} {statement.region}", property


def _load_for(network: Network, path: Path) -> Property:
    property = load_property(path)
    try:
        check_fits(property, network)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return property


def _boxes(name: str, property: Property) -> list[Box]:
    if boxes := [region.box for region in property.regions if not is_empty(region)]:
        return boxes
    raise InputError(f"{name} allows no input at all. Check its bounds.")
