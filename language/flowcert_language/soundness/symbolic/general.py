"""The state of any network: lists of any length, and expressions with any number of terms."""

from flowcert_language import program as p
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.evaluator import Evaluator, Scope, described, plain_field
from flowcert_language.soundness.symbolic.obligations import Assumption, Claim
from flowcert_language.soundness.symbolic.terms import TRUE, ZERO, Sort, Term
from flowcert_language.soundness.symbolic.values import Items, Linear, Segment, Value
from flowcert_language.types import Scalar

# Up to this many neurons, a mapped expression is written out, with every way that they may alias.
WRITTEN_OUT = 3
OPERANDS = t.positions("operands", nonempty=True)


class General(Evaluator):
    def field(self, neuron: Term, name: str) -> Value:
        kind = self.field_types[name]
        if kind in (Scalar.POLY, Scalar.SYM):
            return v.block(t.unknown(f"[{name}]", neuron, sort=Sort.OTHER))
        return plain_field(neuron, name, kind)

    def metadata(self, neuron: Term, name: str) -> Value:
        if name == "weight":
            index = self.lists.new_index(OPERANDS)
            return (Segment(t.unknown(name, neuron, index), index=index),)
        if name == "equations":
            index = self.lists.new_index(t.positions(name, nonempty=True))
            return (Segment(v.block(t.unknown(name, index, sort=Sort.OTHER)), index=index),)
        return t.unknown(name, neuron)

    def neurons(self, name: str) -> Items:
        domain = t.positions(name, nonempty=False) if name == "curr_list" else OPERANDS
        index = self.lists.new_index(domain)
        return (Segment(t.unknown(name, index, sort=Sort.NEURON), index=index),)

    def terms_of(self, expression: Linear, noisy: bool) -> list[tuple[Segment, Term]]:
        parts = expression.parts
        if len(parts) > WRITTEN_OUT or any(each.sort is Sort.OTHER for each in parts):
            index = self.lists.new_index(Term("terms", Sort.OTHER, (v.pack(parts),), noisy))
            variable, coefficient = generic_term(index)
            return [(Segment(variable, index=index), coefficient)]
        # Where several parts are one variable, the first of them takes all their coefficients.
        terms, variables = [], list(parts)
        for position, own in enumerate(variables):
            later = variables[position:]
            merged = t.add(*(t.choose(t.same(own, each), parts[each], ZERO) for each in later))
            repeats = t.any_of(t.same(each, own) for each in variables[:position])
            terms.append((Segment(own, ~repeats & ~t.equal(merged, ZERO)), merged))
        return terms

    def traverse(self, node: p.Traverse, start: Linear, scope: Scope) -> Value:
        """Induction on the replaced terms, after which the invariant is all that is known.

        The step is shown for any term c * n and any two expressions whose values differ by
        replace(n, c) - c * n. A round of the traversal is a chain of such steps, one for each term
        that it picks, so priority and stop do not matter as long as they can be evaluated.
        """
        span, symbols = node.invariant.span, self.symbols
        callbacks = [each for each in (node.priority, node.stop, node.replace) if each]
        fixed = [[self.evaluate(each, scope) for each in callback.fixed] for callback in callbacks]
        self.require(Claim.ENTRY, span, scope, self.invariant(node, start, scope))

        step = Term("step", Sort.OTHER, (), next(self.lists.serials))
        neuron, coefficient = t.unknown("visited", step, sort=Sort.NEURON), t.unknown("scale", step)
        visit = scope.where(~t.equal(coefficient, ZERO))
        *_, outcome = [
            self.partial(node, callback, arguments, scope)(visit, neuron, coefficient)
            for callback, arguments in zip(callbacks, fixed, strict=True)
        ]
        replacement = v.linear(outcome)
        self.require_no_curr(replacement, node.replace.span, visit)
        before, after = (
            v.block(t.unknown(name, step, sort=Sort.OTHER)) for name in ("before", "after")
        )
        change = replacement.value - coefficient * v.value_of(neuron)
        visit = visit.where(t.equal(after.value, before.value + change))
        visit = visit.where(self.invariant(node, before, scope))
        self.require(Claim.STEP, span, visit, self.invariant(node, after, visit))

        # Without free slopes, the same traversal of arguments spelt alike has the same result.
        arguments = [start, *(each for group in fixed for each in group)]
        site = Term("site", Sort.OTHER, (), (node.span.start, scope.spell(node).digest))
        if symbols == self.symbols and not any(isinstance(each, tuple) for each in arguments):
            inputs = tuple(map(described, arguments))
        else:
            inputs = (step,)
        result = t.unknown("traversal", site, *inputs, *scope.indices, sort=Sort.OTHER)
        fact = scope.guard >> self.invariant(node, v.block(result), scope)
        for index in reversed(scope.indices):
            fact = t.for_all(index, fact)
        if fact != TRUE:
            self.assumptions.append(Assumption(site if result.free else result, fact))
        return v.block(result)


def generic_term(index: Term) -> tuple[Term, Term]:
    """The variable and the coefficient at an index of an expression's terms."""
    noisy = index.args[0].data
    variable = t.unknown("variable", index, sort=Sort.NOISE if noisy else Sort.NEURON)
    return variable, t.unknown("coefficient", index)
