"""Checking the statements of one file, in order."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from flowcert_language import program as p
from flowcert_language.checker import names, shapes
from flowcert_language.checker.context import Context, Scope
from flowcert_language.checker.expressions import Expressions
from flowcert_language.checker.operations import NUMBERS
from flowcert_language.checker.operators import check_hidden, declare_operator
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.checker.transformers import TransformerChecker
from flowcert_language.checker.uses import check_uses
from flowcert_language.constants import Settings
from flowcert_language.diagnostics import Code, Note
from flowcert_language.errors import InputError
from flowcert_language.source import Source, Span
from flowcert_language.spelling import quote
from flowcert_language.syntax import tree
from flowcert_language.syntax.parser import Parsed
from flowcert_language.types import Scalar

_SHAPE_EXAMPLE = "`def Shape as (Float l, Float u){[curr[l] <= curr, curr <= curr[u]]};`"
# What may come before the shape, and what a file with no shape may hold.
_PREAMBLE = (tree.Import, tree.Constant)
_SHAPELESS = (*_PREAMBLE, tree.Function, tree.OperatorDeclaration)
_NAMED = (tree.Function, tree.Transformer, tree.Constant, tree.OperatorDeclaration)


@dataclass(frozen=True, eq=False)
class Module:
    """A checked file. The `context` has all that it defines and imports, and its messages.

    The shape, its own or an imported one, is written at `shape_span`, and None after an error.
    """

    parsed: Parsed
    context: Context
    shape_span: Span | None
    shape: p.Shape | None
    transformers: tuple[p.Transformer, ...]
    flows: tuple[p.Flow, ...]


def check_file(
    source: Source, parsed: Parsed, imports: Mapping[tree.Import, Module], settings: Settings
) -> Module:
    """An import that is not among `imports` has failed, and has been reported."""
    return _FileChecker(source, parsed, imports, settings).check()


class _FileChecker:
    def __init__(
        self,
        source: Source,
        parsed: Parsed,
        imports: Mapping[tree.Import, Module],
        settings: Settings,
    ) -> None:
        self._parsed, self._imports, self._settings = parsed, imports, dict(settings)
        definitions = {
            each.name.text: each.name.span
            for each in reversed(parsed.statements)
            if isinstance(each, _NAMED) and each.name.text
        }
        self.context = Context(source, definitions, sorted(span.start for span in parsed.mended))
        self._shape_span: Span | None = None
        self._shape: p.Shape | None = None

    def check(self) -> Module:
        context, statements = self.context, self._parsed.statements
        transformers = TransformerChecker(context, statements)
        written = (each.shape_span for each in self._imports.values())
        if not any(written) and not any(isinstance(each, tree.Shape) for each in statements):
            self._without_shape()
        for statement in self._shape_first():
            context.enter(statement.span)
            match statement:
                case tree.Import():
                    self._import(statement)
                case tree.Shape():
                    self._own_shape(statement)
                case tree.Constant():
                    self._constant(statement)
                case tree.Function():
                    self._function(statement)
                case tree.OperatorDeclaration():
                    declare_operator(context, statement)
                case tree.Transformer():
                    transformers.define(statement)
                case tree.Flow():
                    transformers.flow(statement)
        check_hidden(context)
        made = tuple(transformers.transformers.values()), tuple(transformers.flows)
        return Module(self._parsed, context, self._shape_span, self._shape, *made)

    def _shape_first(self) -> list[tree.Statement]:
        """The statements, with a shape or an import that comes too late moved up."""
        early, late = list[tree.Statement](), list[tree.Statement]()
        for each in self._parsed.statements:
            is_shape = isinstance(each, tree.Shape)
            if late and isinstance(each, tree.Import):
                self.context.report(Code.IMPORT, "Imports must come first in the file.", each.span)
            elif late and is_shape and not any(isinstance(e, tree.Shape) for e in early):
                self.context.report(Code.SHAPE, "The shape must come first in the file.", each.span)
            leads = is_shape or isinstance(each, tree.Import if late else _PREAMBLE)
            (early if leads else late).append(each)
        return early + late

    def _without_shape(self) -> None:
        """A file of helpers needs no shape."""
        context, parsed = self.context, self._parsed
        imports = sum(isinstance(each, tree.Import) for each in parsed.statements)
        if parsed.errors or imports > len(self._imports):
            return
        start = Span(context.source.start, context.source.start)
        if parsed.statements and all(isinstance(each, _SHAPELESS) for each in parsed.statements):
            self._shape, context.fields_known = p.Shape(start, (), ()), True
        elif not any(each.context.incomplete for each in self._imports.values()):
            message = f"A certifier starts with its shape, such as {_SHAPE_EXAMPLE}"
            context.report(Code.SHAPE, message, parsed.tokens[0].span if parsed.tokens else start)

    def _takes_shape(self, written: Span, statement: Span) -> bool:
        if self._shape_span is None:
            self._shape_span = written
            return True
        if self._shape_span != written:
            note = Note("This is the first.", self._shape_span)
            self.context.report(Code.SHAPE, "A certifier has only one shape.", statement, note)
        return False

    def _import(self, node: tree.Import) -> None:
        context, module = self.context, self._imports.get(node)
        if module is None:
            context.incomplete = True
            return
        theirs = module.context
        if module.shape_span and self._takes_shape(module.shape_span, node.span):
            self._shape = module.shape
            context.fields, context.fields_known = theirs.fields, theirs.fields_known
        context.incomplete |= theirs.incomplete or module.shape_span not in (None, self._shape_span)
        context.functions |= theirs.functions
        context.operators |= theirs.operators
        context.transformers |= theirs.transformers
        context.imported.update(theirs.symbols.values())
        for name, symbol in theirs.symbols.items():
            earlier = context.symbols.setdefault(name, symbol)
            if earlier is not symbol and earlier.span and symbol.span and not context.incomplete:
                message = (
                    f"This import defines {quote(name)}, which is already defined. Rename one."
                )
                notes = Note("One is here.", earlier.span), Note("The other is here.", symbol.span)
                context.report(Code.DUPLICATE_NAME, message, node.span, *notes)

    def _own_shape(self, node: tree.Shape) -> None:
        context = self.context
        if not self._takes_shape(node.span, node.span):
            # The rules that follow may be meant for either.
            context.incomplete |= bool(self._imports)
            return
        context.enter(Span(node.span.start, node.condition.span.start))
        fields = shapes.declare_fields(context, node)
        context.fields_known = fields is not None and not context.muted
        context.enter(node.span)
        conjuncts = shapes.check_condition(context, node)
        if fields is None or conjuncts is None or context.too_large(conjuncts, node.span):
            return
        check_uses(context, context.tracer.summarise(conjuncts), None, unset=False)
        self._shape = p.Shape(node.span, fields, conjuncts)

    def _constant(self, node: tree.Constant) -> None:
        context = self.context
        body = Expressions(context, Scope({})).check(node.body)
        if body and body.type not in (*NUMBERS, Scalar.BOOL):
            context.mismatch(body, "A constant is a number or a `Bool`")
            body = None
        if body and node.name.text in self._settings:
            body = _set_to(node.name.text, self._settings[node.name.text], body)
        symbol = Symbol(Kind.CONSTANT, node.name.text, node.name.span, body.type if body else None)
        if self._define(node, symbol, (), body) and body:
            check_uses(context, context.tracer.summarise([body]), None, unset=False)

    def _function(self, node: tree.Function) -> None:
        context, variables, symbols = self.context, dict[str, Symbol](), []
        for declaration in node.parameters:
            name, parameter = names.declared(context, declaration, Kind.PARAMETER)
            names.declare(context, variables, name, parameter)
            symbols.append(parameter)
        body = Expressions(context, Scope(variables)).check(node.body)
        result = body.type if body else None
        symbol = Symbol(Kind.FUNCTION, node.name.text, node.name.span, result, tuple(symbols))
        parameters = tuple(
            p.Declaration(each.span, each.name, each.type)
            for each in variables.values()
            if each.span and each.type
        )
        self._define(node, symbol, parameters, body if len(parameters) == len(symbols) else None)

    def _define(
        self,
        node: tree.Function | tree.Constant,
        symbol: Symbol,
        parameters: tuple[p.Declaration, ...],
        body: p.Expr | None,
    ) -> bool:
        context = self.context
        fresh = names.declare(context, context.symbols, node.name, symbol)
        if fresh and body and not context.muted and not context.too_large([body], node.name.span):
            context.functions[symbol] = p.Function(node.span, symbol.name, parameters, body)
        return symbol in context.functions


def _set_to(name: str, value: Fraction | str, written: p.Expr) -> p.Expr:
    """A constant that is written as an `Int` stays one if its new value is whole."""
    if isinstance(value, str) != (written.type is Scalar.BOOL):
        wanted = "`true` or `false`" if written.type is Scalar.BOOL else "a number"
        raise InputError(f"The constant {quote(name)} cannot be {value}. Give it {wanted}.")
    if isinstance(value, str):
        return p.Boolean(written.span, Scalar.BOOL, value == "true")
    return p.Number(written.span, written.type if value.denominator == 1 else Scalar.FLOAT, value)
