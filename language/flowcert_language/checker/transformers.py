"""Checking transformers, what they inherit, and the flows that run them."""

from dataclasses import replace

from flowcert_language import program as p
from flowcert_language.builtins import FLOW
from flowcert_language.checker import arguments, names
from flowcert_language.checker.calls import DIRECTIONS
from flowcert_language.checker.context import Context, Scope
from flowcert_language.checker.expressions import Expressions
from flowcert_language.checker.operators import operators_in
from flowcert_language.checker.rules import check_rule
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.checker.uses import check_uses, reads_curr
from flowcert_language.diagnostics import Code, Diagnostic, Note, Severity
from flowcert_language.operators import Operator
from flowcert_language.source import Span
from flowcert_language.spelling import quote
from flowcert_language.syntax import tree
from flowcert_language.types import Scalar
from flowcert_language.walk import body_expressions


class TransformerChecker:
    """`transformers` are those of the file, and the imported ones that its `flows` run."""

    def __init__(self, context: Context, statements: tuple[tree.Statement, ...]) -> None:
        self._context = context
        self.transformers: dict[Symbol, p.Transformer] = {}
        self.flows: list[p.Flow] = []
        forward = _forward_transformers(statements)
        self._first_forward = forward[0] if forward else None
        self._later_forward = set(forward[1:]) - {self._first_forward}

    def define(self, node: tree.Transformer) -> None:
        context, starts = self._context, [rule.span.start for rule in node.rules]
        context.enter(Span(node.span.start, (node.base or node.name).span.end))
        base = node.base and context.transformers.get(self._named(node.base))
        symbol = Symbol(Kind.TRANSFORMER, node.name.text, node.name.span)
        fresh = names.declare(context, context.symbols, node.name, symbol)
        if node.operands:
            context.enter(node.operands.span)
            self._operands(node.operands)
        rules, seen = [], dict[str, Span]()
        for rule, end in zip(node.rules, [*starts[1:], node.span.end], strict=False):
            context.enter(Span(rule.span.start, end))
            first = seen.setdefault(rule.name.text, rule.name.span)
            if first != rule.name.span:
                message = f"This transformer already has a rule for {quote(rule.name.text)}."
                note = Note("It is here.", first)
                context.report(Code.DUPLICATE_RULE, message, rule.name.span, note)
            if typed := self._rule(rule, node.name.text):
                rules.append(typed)
        if fresh and len(rules) == len(node.rules) and bool(base) == bool(node.base):
            kept = (each for each in base.rules if each.operator.name not in seen) if base else ()
            rules += (self._placed(each, symbol.name) for each in kept)
            made = p.Transformer(node.span, symbol.name, tuple(rules))
            self.transformers[symbol] = context.transformers[symbol] = made

    def _operands(self, node: tree.Group) -> None:
        words = [each for each in node.items if isinstance(each, tree.Name)]
        if len(node.items) != 2 or [word.text for word in words] != ["curr", "prev"]:
            message = "Only `(curr, prev)` can follow a transformer's name, and it is optional."
            self._context.report(Code.SYNTAX, message, node.span)
            return
        for word in words:
            self._context.refer(word, Symbol(Kind.WORD, word.text))

    def _rule(self, node: tree.Rule, transformer: str) -> p.Rule | None:
        body = check_rule(self._context, node)
        if body is None or self._context.too_large(body_expressions(body), node.name.span):
            return None
        operator = operators_in(self._context)[node.name.text]
        return self._placed(
            p.Rule(node.span, node.name.span, "", operator, body, False), transformer
        )

    def _placed(self, rule: p.Rule, transformer: str) -> p.Rule:
        """A rule as one of a transformer's, whose flows here decide if `curr`'s fields are set."""
        summary = self._context.tracer.summarise(body_expressions(rule.body))
        rereads = self._rereads(rule.operator, transformer, reads_curr(summary))
        check_uses(self._context, summary, rule.operator, unset=not rereads)
        return replace(rule, transformer=transformer, rereads=rereads)

    def _rereads(self, operator: Operator, transformer: str, reads: bool) -> bool:
        if operator.reverses or transformer in self._later_forward:
            return True
        # A rule that no forward flow runs, but that reads `curr`, is meant for a later flow.
        return reads and self._first_forward not in (None, transformer)

    def flow(self, node: tree.Flow) -> None:
        context, checker = self._context, Expressions(self._context, Scope({}))
        if len(node.arguments) != len(FLOW.parameters):
            keyword = tree.Name(Span(node.span.start, node.span.start + len("flow")), "flow")
            wanted = arguments.described(FLOW.parameters)
            arguments.report_count(checker, keyword, wanted, len(node.arguments))
            context.muted = True
        missing = (tree.Name(node.span, ""),) * len(FLOW.parameters)
        way, order, halt, name, *_ = node.arguments + missing
        direction = names.keyword(context, way, DIRECTIONS)
        priority = self._visitor(checker, order, "A flow's priority", Scalar.FLOAT)
        stop = self._visitor(checker, halt, "A flow's stop", Scalar.BOOL)
        transformer = self._flowed(name)
        if direction and priority and stop and transformer:
            stop = arguments.unless_constant(stop)
            self.flows.append(
                p.Flow(node.span, p.Direction(direction), priority, stop, transformer)
            )
            self._warn_if_idle(self.flows[-1], way.span)

    def _visitor(
        self, checker: Expressions, node: tree.SyntaxNode, role: str, result: Scalar
    ) -> p.Callback | None:
        callback = arguments.visitor(checker, node, role, (Scalar.NEURON,), result)
        if callback is None:
            return None
        neuron = p.Variable(node.span, Scalar.NEURON, arguments.VISITED)
        call = p.Call(node.span, result, callback.function, (*callback.fixed, neuron))
        if self._context.too_large([call], node.span):
            return None
        check_uses(self._context, self._context.tracer.summarise([call]), None, unset=False)
        return callback

    def _flowed(self, node: tree.SyntaxNode) -> p.Transformer | None:
        context = self._context
        if not isinstance(node, tree.Name):
            context.report(Code.SYNTAX, "Expected the name of a transformer.", node.span)
            return None
        symbol = self._named(node)
        if symbol not in self.transformers and (imported := context.transformers.get(symbol)):
            rules = tuple(self._placed(each, symbol.name) for each in imported.rules)
            self.transformers[symbol] = replace(imported, rules=rules)
        return self.transformers.get(symbol)

    def _named(self, name: tree.Name) -> Symbol:
        """The transformer of that name, or a symbol that stands for none."""
        context = self._context
        symbol = context.symbols.get(name.text)
        if symbol and symbol.kind is Kind.TRANSFORMER:
            context.refer(name, symbol)
            return symbol
        known = names.names_of(context.symbols, Kind.TRANSFORMER)
        names.report_undefined(context, name, f"There is no transformer {quote(name.text)}.", known)
        return Symbol(Kind.TRANSFORMER, name.text)

    def _warn_if_idle(self, flow: p.Flow, span: Span) -> None:
        backward = flow.direction is p.Direction.BACKWARD
        if all(bool(rule.operator.reverses) != backward for rule in flow.transformer.rules):
            kind = "`rev_`" if backward else "forward"
            message = f"{quote(flow.transformer.name)} has no {kind} rule for this flow to run."
            self._context.add(Diagnostic(Severity.WARNING, Code.IDLE_FLOW, message, span))


def _forward_transformers(statements: tuple[tree.Statement, ...]) -> list[str]:
    """The name of each forward flow's transformer, in order."""
    found = []
    for statement in statements:
        match statement:
            case tree.Flow(arguments=(tree.Name(text="forward"), _, _, tree.Name(text=name))):
                found.append(name)
    return found
