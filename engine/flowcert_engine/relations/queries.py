"""A VNN-LIB query of several networks, with a model for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from flowcert_engine.data.terms import Pairing, Run
from flowcert_engine.network.graph import Network
from flowcert_engine.network.source import Model
from flowcert_engine.properties.fit import check_fits, check_truncated
from flowcert_engine.properties.property import Property, Row
from flowcert_engine.properties.relation import Relation, relation_of
from flowcert_engine.properties.vocabulary import unknown_name
from flowcert_language.errors import InputError
from flowcert_language.spelling import quote


def models_for(query: Property, model: Model, named: Mapping[str, Model]) -> list[Model]:
    """For each network that is not `equal-to` another. `model` is for the first without a name."""
    for name in named.keys() - {each.name for each in query.networks}:
        raise InputError(unknown_name(name, "network", [each.name for each in query.networks]))
    own = [each.name for each in query.networks if each.equal_to is None]
    unnamed = [name for name in own if name not in named]
    if len(unnamed) > 1:
        raise InputError(
            f"The property's network {quote(unnamed[1])} has no model. "
            f"Add --network {unnamed[1]}=FILE."
        )
    if not unnamed and model not in named.values():
        raise InputError("Every network has its model from --network, so MODEL would be left out.")
    models = {name: named.get(name, model) for name in own}
    for each in query.networks:
        if each.equal_to and named.get(each.name, models[each.equal_to]) != models[each.equal_to]:
            raise InputError(
                f"The network {quote(each.name)} is declared equal to {quote(each.equal_to)}, "
                "and has another model. Leave out its --network."
            )
    return list(models.values())


def posed(query: Property, networks: list[Network]) -> tuple[Relation, Pairing]:
    """`networks` are those of `models_for`."""
    relation, runs, heads = relation_of(query), list[Run](), list[range]()
    for number, (declared, k) in enumerate(zip(query.networks, relation.models, strict=True)):
        tensors = tuple(each for each in query.tensors if each.network == number)
        try:
            check_fits(
                Property(declared.input_size, declared.output_size, (), tensors), networks[k]
            )
        except InputError as error:
            raise InputError(f"For the network {quote(declared.name)}: {error}") from None
        start = sum(len(run.outputs) for run in runs)
        heads += (range(start + x.start, start + x.start + x.size) for x in networks[k].heads)
        names = (
            [
                f"{x.name}[{','.join(map(str, index))}]"
                for x in tensors
                if x.is_output == side
                for index in product(*map(range, x.shape))
            ]
            for side in (False, True)
        )
        runs.append(Run(declared.name, *map(tuple, names)))
    _check_rounding(relation, [networks[k] for k in relation.models], runs)
    rows = (row for region in query.regions for case in region.cases for row in case if row.outputs)
    in_order = all(any(_compares(row, head) for head in heads) for row in rows)
    return replace(relation, on_scores=in_order), Pairing(tuple(runs))


def _check_rounding(relation: Relation, networks: Sequence[Network], runs: Sequence[Run]) -> None:
    """The layers equal a model that cuts an input only at whole numbers, so those must suffice."""
    each_run = list(zip(networks, relation.places, runs, strict=True))
    reals = {
        variable: run.inputs[i]
        for network, own, run in each_run
        for i, variable in enumerate(own)
        if not network.whole[i]
    }
    cut = ((own[i], run.inputs[i]) for network, own, run in each_run for i in network.truncated)
    for (variable, name), region in product(cut, relation.property.regions):
        check_truncated(region, variable, name)
        if variable in reals and region.box.lower[variable] < region.box.upper[variable]:
            raise InputError(
                f"{name} is rounded to a category, and is set equal to {reals[variable]}, which is "
                "read as a float. Fix both at a whole number."
            )


def _compares(row: Row, head: range) -> bool:
    """Two outputs of one head are in the order of their scores."""
    opposed = len(row.outputs) == 2 and sum(row.outputs.values()) == 0
    return opposed and not row.inputs and row.bound == 0 and all(j in head for j in row.outputs)
