"""Running a network in fractions, with its true weights even where import had to round them."""

from collections.abc import Iterable
from fractions import Fraction

from flowcert_engine.arrays import Indices
from flowcert_engine.network.evaluate import Arithmetic, layer_value
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.graph import Affine, Network, Term
from flowcert_engine.network.reals import Irrational
from flowcert_engine.network.weights import apply_exactly, bias_of, weights_of
from flowcert_engine.numerics.rationals import Fractions, to_fractions

__all__ = ["Irrational", "exact_bias", "exact_entries", "exact_evaluate", "exact_layer_values"]


def exact_entries(term: Term) -> tuple[Indices, Indices, Fractions]:
    """The rows, columns and values of a term's nonzero weights. May raise `Irrational`."""
    rows, columns, positions = term.weights.entries()
    weights = weights_of(term)
    kept = weights.nonzero().ravel()[positions]
    return rows[kept], columns[kept], weights.exact().ravel()[positions[kept]]


def exact_bias(layer: Affine) -> Fractions:
    return bias_of(layer).exact()


def _exact_term(term: Term, x: Fractions) -> Fractions:
    return apply_exactly(term.weights, weights_of(term).exact(), x)


_FRACTIONS = Arithmetic(exact_bias, _exact_term, Formula.exact)


def exact_evaluate(network: Network, x: Iterable[Fraction | float]) -> Fractions:
    return exact_layer_values(network, x)[-1]


def exact_layer_values(network: Network, x: Iterable[Fraction | float]) -> list[Fractions]:
    """Each layer's neurons at one input.

    Raises `Irrational`, with the layer's name, at a smooth activation, a square root or a pole.
    """
    values = [to_fractions([Fraction(each) for each in x])]  # type: ignore[arg-type]
    for layer in network.layers[1:]:
        try:
            values.append(to_fractions(layer_value(layer, values, _FRACTIONS)))
        except Irrational:
            raise Irrational(layer.name) from None
    return values
