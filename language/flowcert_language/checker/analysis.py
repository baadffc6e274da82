"""The front end's entry points: text in, diagnostics and a typed program out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flowcert_language import program as p
from flowcert_language.checker.imports import Importer, Reader
from flowcert_language.checker.names import names_of
from flowcert_language.checker.operators import operators_in
from flowcert_language.checker.statements import Module, check_file
from flowcert_language.checker.symbols import Kind, Reference, Symbol
from flowcert_language.constants import NO_CONSTANTS, Constants, Value, exact_settings
from flowcert_language.diagnostics import Code, Diagnostic, Severity
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.files import read_text
from flowcert_language.library import read_certifier
from flowcert_language.limits import MAX_BYTES, MAX_ERRORS
from flowcert_language.operators import Operator
from flowcert_language.source import Source
from flowcert_language.spelling import listing, quote
from flowcert_language.syntax.parser import Parsed, parse


@dataclass(frozen=True, eq=False)
class Analysis:
    """`program` is None if there is an error. The rest holds as much as could be understood.

    `parsed`, `references` and `expressions` are of the file itself. `symbols` are the names that
    it defines or imports, and `operators` all that it can have rules for. `diagnostics` include the
    errors of its `imports`.
    """

    source: Source
    diagnostics: tuple[Diagnostic, ...]
    program: p.Program | None
    parsed: Parsed
    references: tuple[Reference, ...]
    expressions: tuple[p.Expr, ...]
    symbols: Mapping[str, Symbol]
    operators: Mapping[str, Operator]
    imports: tuple[Module, ...]

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(each for each in self.diagnostics if each.severity is Severity.ERROR)


def analyze(
    text: str,
    path: Path | None = None,
    constants: Constants = NO_CONSTANTS,
    read: Reader = read_certifier,
) -> Analysis:
    """Parse and check any text, which is that of the file at `path` if it has one.

    Raises InputError only for `constants` that the program cannot take.
    """
    parsed, settings = parse(text), exact_settings(constants)
    importer = Importer(path, read, settings)
    links = importer.links(path, parsed)
    source = Source(text, path, 0, tuple(importer.sources), tuple(importer.entries))
    module, imports = check_file(source, parsed, links, settings), tuple(importer.modules.values())
    context, program = module.context, None
    found = [*importer.errors, *_messages(module)]
    found += (each for other in imports for each in _messages(other) if _is_error(each))
    found.sort(key=lambda each: (source.local(each.span).start, each.span.start))
    if len(found) > MAX_ERRORS:
        message = f"Only the first {MAX_ERRORS} messages are shown. Mend those, and check again."
        found[MAX_ERRORS:] = [
            Diagnostic(Severity.ERROR, Code.LIMIT, message, found[MAX_ERRORS].span)
        ]
    if module.shape and not any(map(_is_error, found)):
        _require_constants(constants, context.symbols, path)
        functions = tuple(context.functions.values())
        operators = tuple(each for each in context.operators.values() if not each.reverses)
        parts = functions, module.transformers, module.flows, operators
        program = p.Program(source, module.shape, *parts)
    own = tuple(context.references), tuple(context.expressions)
    names = context.symbols, operators_in(context)
    return Analysis(source, tuple(found), program, parsed, *own, *names, imports)


def analyze_file(path: Path, constants: Constants = NO_CONSTANTS) -> Analysis:
    return analyze(read_text(path, MAX_BYTES), path, constants)


def load_program(
    text: str,
    path: Path | None = None,
    constants: Constants = NO_CONSTANTS,
    read: Reader = read_certifier,
) -> p.Program:
    """The typed program, or a ProgramError for the first error."""
    analysis = analyze(text, path, constants, read)
    if analysis.program is None:
        raise ProgramError(analysis.errors[0].message, analysis.errors[0].span)
    return analysis.program


def share_out(constants: Constants, paths: Sequence[Path]) -> list[Constants]:
    """For each certifier, the constants that it has. The first gets those that none has."""
    shares: list[dict[str, Value]] = [{} for _ in paths]
    for share, path in zip(shares, paths if constants else (), strict=False):
        with suppress(InputError):
            known = set(names_of(analyze_file(path).symbols, Kind.CONSTANT))
            share |= {name: constants[name] for name in constants if name in known}
    for share in shares[:1]:
        share |= {k: value for k, value in constants.items() if not any(k in s for s in shares)}
    return [*shares]


def _messages(module: Module) -> tuple[Diagnostic, ...]:
    return (*module.parsed.errors, *module.context.diagnostics)


def _is_error(diagnostic: Diagnostic) -> bool:
    return diagnostic.severity is Severity.ERROR


def _require_constants(wanted: Constants, symbols: Mapping[str, Symbol], path: Path | None) -> None:
    known = list(names_of(symbols, Kind.CONSTANT))
    for name in wanted:
        if name not in known:
            advice = f"It has {listing(known)}." if known else f"Declare it: `const {name} = ...;`."
            subject = path.name if path else "The certifier"
            raise InputError(f"{subject} has no constant {quote(name)}. {advice}")
