"""One model that is two runs side by side, which is how VNN-LIB 1.0 has to state a relation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.certifier import Certifier
from flowcert_engine.data.terms import Pairing, Run
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.graph import Affine, Elementwise, Input, Layer, Network
from flowcert_engine.network.reals import reals
from flowcert_engine.network.replay import Runner
from flowcert_engine.network.source import Model
from flowcert_engine.network.weights import bias_of, dense_term, make_affine, matrix_of
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.property import Box, Declared, Property, Region, Row
from flowcert_engine.properties.relation import Relation, relation_of, summed
from flowcert_engine.relations.claims import in_names
from flowcert_engine.relations.twins import Numbering
from flowcert_engine.relations.verifier import RelationVerifier
from flowcert_engine.search.proofs import Proofs
from flowcert_engine.search.results import Result
from flowcert_engine.search.search import Progress

# Each layer is written out as a matrix.
MOST_WEIGHTS = 2**22


@dataclass(frozen=True, eq=False)
class _Half:
    network: Network
    inputs: Indices
    outputs: Indices


class _HalfRunner(Runner):
    """Runs the whole model. The other half's inputs, which do not matter, are those of `rest`."""

    def __init__(self, model: Model, certifier: Certifier, half: _Half, rest: Floats) -> None:
        super().__init__(model, certifier.declared)
        self._half, self._rest = half, rest

    def __call__(self, x: Floats) -> Floats:
        whole = self._rest.copy()
        whole[self._half.inputs] = x
        return super().__call__(whole)[self._half.outputs]


def decide_by_halves(
    certifier: Certifier,
    model: Model,
    network: Network,
    property: Property,
    timeout: float | None,
    progress: Progress = lambda status: None,
    cores: int = 1,
    proofs: Proofs | None = None,
) -> Result | None:
    """None unless the network falls into two parts that share no neuron."""
    check_fits(property, network)
    if not (halves := _halves(network)) or any(each.box.ball for each in property.regions):
        return None
    inputs, outputs = (
        np.concatenate([getattr(x, side) for x in halves]) for side in ("inputs", "outputs")
    )
    relation = _relation(property, halves, inputs, outputs)
    numbering, networks = Numbering(), [each.network for each in halves]
    first, second = (numbering.outputs(x, np.arange(x.input_size), {}).tolist() for x in networks)
    rest = np.array(property.regions[0].box.lower, float)
    runners = [_HalfRunner(model, certifier, each, rest) for each in halves]
    if first == second and networks[0].input_size == networks[1].input_size:
        networks[1] = networks[0]
    verifier = RelationVerifier(certifier, relation, networks, runners, proofs)
    result = verifier.decide(timeout=timeout, progress=progress, cores=cores)
    runs = (
        Run("", tuple(f"X_{i}" for i in x.inputs), tuple(f"Y_{j}" for j in x.outputs))
        for x in halves
    )
    result = in_names(result, relation, Pairing(tuple(runs)))
    found = (
        replace(x, input=_unsorted(x.input, inputs), output=_unsorted(x.output, outputs))
        for x in result.counterexamples
    )
    return replace(result, counterexamples=tuple(found))


def _unsorted(values: Sequence[float], order: Indices) -> tuple[float, ...]:
    return tuple(values[k] for k in np.argsort(order))


def _relation(
    property: Property, halves: Sequence[_Half], inputs: Indices, outputs: Indices
) -> Relation:
    """With the first half's inputs and outputs first."""
    places = np.argsort(inputs).tolist(), np.argsort(outputs).tolist()

    def moved(row: Row) -> Row:
        return Row(
            summed(row.inputs, places[0]), summed(row.outputs, places[1]), row.bound, row.strict
        )

    regions = (
        Region(
            Box(*(tuple(side[i] for i in inputs) for side in (each.box.lower, each.box.upper))),
            tuple(tuple(map(moved, case)) for case in each.cases),
        )
        for each in property.regions
    )
    declared = (Declared(str(k), len(x.inputs), len(x.outputs)) for k, x in enumerate(halves))
    return relation_of(replace(property, regions=tuple(regions), networks=tuple(declared)))


def _halves(network: Network) -> list[_Half]:
    layers = network.layers
    terms = [term for layer in layers if isinstance(layer, Affine) for term in layer.terms]
    is_plain = all(isinstance(each, Affine | Elementwise) for each in layers[1:])
    is_plain &= not (network.softmax or network.integer_inputs or network.categories)
    if not is_plain or sum(np.prod(term.weights.shape) for term in terms) > MOST_WEIGHTS:
        return []
    labels = _components(layers)
    if (
        len(ends := list(dict.fromkeys(labels[-1].tolist()))) != 2
        or not np.isin(ends, labels[0]).all()
    ):
        return []
    # An input that nothing reads goes with its neighbours, which keeps two copies alike.
    unread = ~np.isin(labels[0], ends)
    labels[0][unread] = np.array(ends)[2 * np.flatnonzero(unread) // network.input_size]
    return [_half(network, [np.flatnonzero(each == end) for each in labels]) for end in ends]


def _components(layers: Sequence[Layer]) -> list[Indices]:
    """By layer, a label for each neuron. Those that a weight other than zero joins have one."""
    from scipy.sparse import coo_array, csgraph

    starts, edges = np.cumsum([0, *(layer.size for layer in layers)]), []
    for number, layer in enumerate(layers):
        for k, source in enumerate(layer.sources):
            reads = (
                matrix_of(layer.terms[k]).nonzero().nonzero()
                if isinstance(layer, Affine)
                else [np.arange(layer.size)] * 2
            )
            edges.append(np.array(reads) + starts[[number, source], None])
    rows, columns = np.hstack(edges)
    graph = coo_array((np.ones(len(rows)), (rows, columns)), (starts[-1], starts[-1]))
    return np.split(csgraph.connected_components(graph, directed=False)[1], starts[1:-1])


def _half(network: Network, kept: Sequence[Indices]) -> _Half:
    """The network of these neurons of each layer."""
    builder, numbers = Builder(Input("X", len(kept[0]))), {0: 0}
    for number, (layer, own) in enumerate(zip(network.layers, kept, strict=True)):
        if isinstance(layer, Affine) and len(own):
            read = {
                x.source: matrix_of(x).take(own, 0).take(kept[x.source], 1) for x in layer.terms
            }
            terms = [dense_term(numbers[k], x) for k, x in read.items() if x.nonzero().any()]
            terms = terms or [dense_term(0, reals(np.zeros((len(own), len(kept[0])))))]
            numbers[number] = builder.append(
                make_affine(layer.name, terms, bias_of(layer).take(own))
            ).source
        elif isinstance(layer, Elementwise) and len(own):
            sources = tuple(numbers[k] for k in layer.sources)
            numbers[number] = builder.append(replace(layer.take(own), sources=sources)).source
    layers = builder.finish(builder.whole(numbers[len(kept) - 1]))
    return _Half(Network(layers, (len(kept[0]),), network.input_dtype), kept[0], kept[-1])
