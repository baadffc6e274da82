"""One layout for any certifier. Only white space changes, so comments and meaning are kept.

A line that is too long is split at its loosest operators, or else inside its largest bracket.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from flowcert_language.errors import ProgramError
from flowcert_language.limits import MAX_BYTES
from flowcert_language.syntax import tree
from flowcert_language.syntax.parser import Parsed, parse
from flowcert_language.syntax.tokens import BRACKETS, CLOSERS, VALUE_ENDS, Token

WIDTH = 100
INDENT = 4
# Deeper than this, splitting a line no longer makes it easier to read.
DEEPEST = 60
_LOOSEST_FIRST = (
    (",",),
    (":", "else"),
    ("?", "then"),
    ("or",),
    ("and",),
    ("COMPARISON",),
    ("+", "-"),
    ("*", "/"),
    (".",),
)
_DEFINITIONS = (tree.Function, tree.Constant, tree.OperatorDeclaration)
_LINE_END = re.compile(r"\r\n|\r|\n")


def format_text(text: str) -> str:
    """The formatted text, with the line ending that it had. A syntax error is a ProgramError."""
    parsed = parse(text)
    if parsed.errors:
        raise ProgramError(parsed.errors[0].message, parsed.errors[0].span)
    layout = _Layout(parsed)
    for statement in parsed.statements:
        layout.statement(statement)
    ending = match[0] if (match := _LINE_END.search(text)) else "\n"
    formatted = "".join(line + ending for line in _lines(text, parsed, layout))
    if len(formatted.encode(errors="replace")) > MAX_BYTES:
        raise ProgramError(f"Formatted, this would pass the limit of {MAX_BYTES:,} bytes.")
    return formatted


def _spaces(parsed: Parsed) -> list[bool]:
    """Whether each token has a space before it, on one line."""
    tokens = parsed.tokens
    invariants = {
        node.span.end
        for node in tree.descendants(*parsed.statements)
        if isinstance(node, tree.Method) and node.invariant
    }
    partners = _partners(tokens)
    spaces = [False]
    for at, (before, token) in enumerate(pairwise(tokens), 1):
        if _is_sign(tokens, at - 1):
            # The authors' tool reads `- 1.0` but not `-1.0`, so that space is the user's choice.
            spaces.append(token.kind == "NUMBER" and before.end < token.start)
        elif before.kind in (*BRACKETS, "."):
            spaces.append(False)
        elif token.kind in ("(", "["):
            spaces.append(before.kind not in (*VALUE_ENDS, "flow"))
        elif token.kind == "{":
            spaces.append(tokens[partners[at]].end not in invariants)
        elif token.kind == ".":
            spaces.append(before.kind == "NUMBER")
        else:
            spaces.append(token.kind not in (*CLOSERS, ",", ";"))
    return spaces


def _is_sign(tokens: Sequence[Token], at: int) -> bool:
    return tokens[at].text in ("-", "+", "!") and tokens[at - 1].kind not in VALUE_ENDS


def _partners(tokens: Sequence[Token]) -> dict[int, int]:
    """The index of each opening bracket's closer."""
    partners, open_ = {}, []
    for at, token in enumerate(tokens):
        if token.kind in BRACKETS:
            open_.append(at)
        elif token.kind in CLOSERS:
            partners[open_.pop()] = at
    return partners


class _Layout:
    """Chooses the tokens that start a line. A line is the tokens `first` up to `stop`."""

    def __init__(self, parsed: Parsed) -> None:
        self.indents: dict[int, int] = {}
        self.paragraphs: set[int] = set()
        self.spaces = _spaces(parsed)
        self._tokens, self._partners = parsed.tokens, _partners(parsed.tokens)
        self._starts = [token.start for token in parsed.tokens]
        self._comments = [comment.start for comment in parsed.comments]
        widths = (
            len(each.text) + gap for each, gap in zip(self._tokens, self.spaces, strict=False)
        )
        self._columns = [0, *accumulate(widths)]

    def statement(self, node: tree.Statement) -> None:
        first, stop = self._begin(node, 0)
        if isinstance(node, tree.Transformer):
            for rule in node.rules:
                head, end = self._begin(rule, INDENT)
                self._fit(head, head + 2, end, INDENT)
            self.indents[self._index(node.span.end - 1)] = 0
        elif isinstance(node, _DEFINITIONS) and not self._fits(first, stop, 0):
            body = self._index(node.body.span.start)
            self._fit(first, first, body, 0)
            self._line(body, stop, INDENT)
        elif isinstance(node, tree.Shape) and not self._fits(first, stop, 0):
            brace = self._index(node.condition.span.start) - 1
            self._fit(first, first, brace, 0)
            self._open(brace, 0)
        else:
            self._fit(first, first, stop, 0)

    def _index(self, offset: int) -> int:
        return bisect_left(self._starts, offset)

    def _begin(self, node: tree.SyntaxNode, indent: int) -> tuple[int, int]:
        first, stop = self._index(node.span.start), self._index(node.span.end)
        while stop < len(self._tokens) and self._tokens[stop].kind == ";":
            stop += 1
        self.indents[first] = indent
        self.paragraphs.add(first)
        return first, stop

    def _fits(self, first: int, stop: int, indent: int) -> bool:
        width = self._columns[stop] - self._columns[first] - self.spaces[first]
        before, up_to = (bisect_left(self._comments, self._starts[i]) for i in (first, stop - 1))
        return indent + width <= WIDTH and before == up_to

    def _line(self, first: int, stop: int, indent: int) -> None:
        self.indents[first] = indent
        self._fit(first, first, stop, indent)

    def _fit(self, first: int, start: int, stop: int, indent: int) -> None:
        """Split a line, at tokens from `start` on, until its parts fit."""
        if indent > DEEPEST or self._fits(first, stop, indent):
            return
        outer = list(self._outermost(start, stop))
        if lets := self._let_cuts(outer):
            for begin, end in pairwise([start, *lets, stop]):
                if begin == start:
                    self._fit(first, start, end - 1, indent)
                else:
                    own = indent if first == start else indent + INDENT
                    self.indents[begin] = own
                    self._fit(begin, begin, end - (end != stop), own)
        elif cuts := self._cuts(outer, stop):
            aligned = first == start and self._tokens[cuts[0] - 1].kind == ","
            self._fit(first, start, cuts[0], indent)
            for cut, end in pairwise([*cuts, stop]):
                self.indents[cut] = indent if aligned else indent + INDENT
                self._fit(cut, cut if aligned else min(cut + 1, end), end, self.indents[cut])
        elif openers := [at for at in outer if self._partners.get(at, at) > at + 2]:
            self._open(max(openers, key=lambda at: self._partners[at] - at), indent)

    def _outermost(self, at: int, stop: int) -> Iterator[int]:
        while at < stop:
            yield at
            at = self._partners.get(at, at) + 1

    def _let_cuts(self, outer: list[int]) -> list[int]:
        """In a line that starts with `let`, what follows each `in` of the chain."""
        cuts, depth = list[int](), 0
        for at in outer:
            kind = self._tokens[at].kind
            if not depth and kind != "let":
                break
            depth += (kind == "let") - (kind == "in")
            cuts += [at + 1] if not depth else []
        has_commas = any(self._tokens[at].kind == "," for at in outer)
        return [] if has_commas else cuts

    def _cuts(self, outer: list[int], stop: int) -> list[int]:
        """Where the new lines start: after the commas, or at the loosest operators."""
        tokens = self._tokens
        kinds = {at: tokens[at].kind for at in outer[1:] if at < stop - 1}
        for level, wanted in enumerate(_LOOSEST_FIRST):
            cuts = [at for at, kind in kinds.items() if kind in wanted and not _is_sign(tokens, at)]
            if wanted == (",",):
                cuts = [at + 1 for at in cuts]
            elif ":" in wanted and len(cuts) == 1:
                cuts = [
                    at for at, kind in kinds.items() if kind in wanted + _LOOSEST_FIRST[level + 1]
                ]
            if cuts:
                return cuts
        return []

    def _open(self, opener: int, indent: int) -> None:
        """Put what a bracket holds on lines of its own. Doubled brackets stay together."""
        while self._partners.get(opener + 1) == self._partners[opener] - 1:
            opener += 1
        self.indents[self._partners[opener]] = indent
        self._line(opener + 1, self._partners[opener], indent + INDENT)


def _lines(text: str, parsed: Parsed, layout: _Layout) -> list[str]:
    lines: list[list[str]] = []
    comments = list(reversed(parsed.comments))
    end, indent, ended = 0, 0, True

    def breaks_before(token: Token) -> int:
        return len(_LINE_END.findall(text, end, token.start))

    def start_line(token: Token, indent: int, may_skip: bool) -> None:
        if lines and may_skip and breaks_before(token) > 1:
            lines.append([])
        lines.append([" " * indent])

    for at, token in enumerate([*parsed.tokens, Token("END", "", len(text), len(text))]):
        starts_line = at in layout.indents or token.kind == "END"
        indent = layout.indents.get(at, 0) if starts_line else indent
        own_indent = indent if starts_line else indent + INDENT
        closes = token.kind in CLOSERS
        while comments and comments[-1].start < token.start:
            comment = comments.pop()
            if lines and not breaks_before(comment):
                lines[-1].append("  ")
            else:
                start_line(comment, indent + INDENT if closes else own_indent, may_skip=True)
            lines[-1].append(comment.text.rstrip())
            end, ended = comment.end, True
        if token.kind == "END":
            break
        if starts_line or ended:
            start_line(token, own_indent, may_skip=at in layout.paragraphs)
        elif layout.spaces[at]:
            lines[-1].append(" ")
        lines[-1].append(token.text)
        end, ended = token.end, False
    return ["".join(parts) for parts in lines]
