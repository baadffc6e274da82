"""Which of a diagnostic's fixes can be offered.

The parser finds an edit that lets it read on, which need not be the one that the author meant: a
missing `)` fits in many places. So each such edit is tried beside its rivals, and a fix is offered
only if all the readings that parse and have the right types are one and the same program.
"""

from collections.abc import Callable, Iterator, Sequence

from flowcert_language.checker.analysis import Analysis
from flowcert_language.diagnostics import Code, Diagnostic, Fix
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_language.syntax.parser import parse
from flowcert_language.syntax.tokens import BRACKETS, STATEMENT_WORDS, Token

OPENERS = {closer: opener for opener, closer in BRACKETS.items()}
# Past this many characters to parse or to check, a fix would hold up the editor.
MOST_PARSED, MOST_CHECKED = 300_000, 300_000

Analyze = Callable[[str], Analysis]


def safe_fixes(analysis: Analysis, diagnostic: Diagnostic, analyze: Analyze) -> list[Fix]:
    """`analyze` checks another text in the file's place."""
    own = (each for each in diagnostic.fixes if analysis.source.local(each.span) == each.span)
    found = (_Trial(analysis, diagnostic, each).only_reading(analyze) for each in own)
    return [each for each in found if each]


class _Trial:
    """`unit` is the function or the rule that a fix is in, and `statement` the whole statement."""

    def __init__(self, analysis: Analysis, diagnostic: Diagnostic, fix: Fix) -> None:
        self._text, self._diagnostic, self._fix = analysis.source.text, diagnostic, fix
        tokens = analysis.parsed.tokens
        self._statement = self._around(tokens, STATEMENT_WORDS)
        self._unit = self._around(tokens, (*STATEMENT_WORDS, "HEAD"))
        self._tokens = [each for each in tokens if self._unit.start <= each.start < self._unit.end]
        unchecked = diagnostic in analysis.parsed.errors
        self._known = set() if unchecked else {each.message for each in analysis.errors}

    def _around(self, tokens: Sequence[Token], kinds: Sequence[str]) -> Span:
        starts, place = [each.start for each in tokens if each.kind in kinds], self._fix.span
        at = place.start - (place.start == place.end)  # An insertion belongs to what it follows.
        return Span(
            max((each for each in starts if each <= at), default=0),
            min((each for each in starts if each > at), default=len(self._text)),
        )

    def only_reading(self, analyze: Analyze) -> Fix | None:
        if self._diagnostic.code is Code.RUN_COMMENT:
            return self._fix
        rivals = list(self._rivals())
        if len(rivals) * (self._statement.end - self._statement.start) > MOST_PARSED:
            return None
        readings: dict[tuple[object, ...], Fix] = {}
        for each in rivals:
            if (meaning := self._meaning(each)) is not None:
                readings.setdefault(meaning, each)
        if len(readings) * len(self._text) > MOST_CHECKED and len(readings) > 1:
            return None
        fitting = (each for each in readings.values() if self._has_types(each, analyze))
        first, second = next(fitting, None), next(fitting, None)
        return None if second else first

    def _rivals(self) -> Iterator[Fix]:
        """The fix and every other that mends the same error, the likeliest first."""
        fix, word = self._fix, self._fix.text.strip()
        before = [each for each in self._tokens if each.end <= fix.span.start][::-1]
        if fix.span.start < fix.span.end:
            yield fix
            removed = self._text[fix.span.start : fix.span.end]
            yield from _without_closer(removed, before) if removed in OPENERS and not word else ()
        elif word.rstrip(";") in (*OPENERS, "fi"):
            yield fix
            closer, end = fix.text.strip("\n;"), word[len(word.rstrip(";")) :]
            gaps = (each.end for each in before if each.end > self._opening())
            for at in gaps:
                rest = self._text[at : fix.span.start] + end if end else ""
                yield Fix(
                    f"Insert `{closer.strip()}`",
                    Span(at, fix.span.end if end else at),
                    closer + rest,
                )
        elif self._diagnostic.code is not Code.UNCLOSED_BRACKET:
            # A sign may have been typed for the missing word, and would then negate what follows.
            following = self._text[fix.span.end :].lstrip()[:1]
            yield from () if following in ("-", "+", "!") else [fix]

    def _opening(self) -> int:
        is_bracket = self._diagnostic.code is Code.UNCLOSED_BRACKET
        return self._diagnostic.span.start if is_bracket else self._unit.start

    def _meaning(self, fix: Fix) -> tuple[object, ...] | None:
        """The statement's tree without its parentheses, or None if the unit does not parse."""
        start, end = self._statement.start, self._statement.end
        text = self._text[start : fix.span.start] + fix.text + self._text[fix.span.end : end]
        parsed = parse(text, start)
        unit = self._unit_after(fix)
        # An error of the transformer's header, such as its open brace, may be the one to mend.
        place = self._diagnostic.span
        if any(_inside(each, unit) or each == place for each in parsed.mended):
            return None
        return tuple(word for each in parsed.statements for word in _words(each))

    def _unit_after(self, fix: Fix) -> Span:
        growth = len(fix.text) - (fix.span.end - fix.span.start)
        return Span(self._unit.start, self._unit.end + growth)

    def _has_types(self, fix: Fix, analyze: Analyze) -> bool:
        """Another slip with a fix of its own does not count, nor an error that is shown already."""
        text = self._text[: fix.span.start] + fix.text + self._text[fix.span.end :]
        unit = self._unit_after(fix)
        errors = (each for each in analyze(text).errors if _inside(each.span, unit))
        return all(each.fixes or each.message in self._known for each in errors)


def _without_closer(closer: str, before: list[Token]) -> Iterator[Fix]:
    """A bracket that closes nothing: an earlier one may be the extra, or an opener be missing."""
    opener = OPENERS[closer]
    for token in before:
        if token.kind == closer:
            yield Fix(f"Remove the earlier `{closer}`", token.span, "")
        yield Fix(f"Insert `{opener}`", Span(token.start, token.start), opener)


def _inside(span: Span, unit: Span) -> bool:
    return unit.start <= span.start < unit.end


def _words(root: tree.SyntaxNode) -> Iterator[object]:
    pending: list[tree.SyntaxNode | None] = [root]
    while pending:
        node = pending.pop()
        if not isinstance(node, tree.Group):
            yield type(node), getattr(node, "text", None), getattr(node, "symbol", None)
            pending += [None] * (node is not None)  # It marks the end of the node's children.
        pending += reversed(list(tree.children(node))) if node else ()
