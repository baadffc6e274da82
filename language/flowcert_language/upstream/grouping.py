"""Expressions that upstream groups otherwise.

There all binary operators bind equally, from the left. A prefix operator or a juxtaposed call takes
all to its right, `?:` groups to the left, and a method's receiver is all to its left.
"""

from collections.abc import Iterator

from flowcert_language import program as p
from flowcert_language.checker.analysis import Analysis
from flowcert_language.syntax import tree
from flowcert_language.upstream.notation import Finding

_MEND = "Put this in parentheses."


def regroupings(analysis: Analysis) -> Iterator[Finding]:
    # The other choices are a rule's own, between whole results, and upstream nests those as we do.
    values = {each.span for each in analysis.expressions if isinstance(each, p.Conditional)}
    inner: set[tree.SyntaxNode] = set()
    for node in tree.descendants(*analysis.parsed.statements):
        if isinstance(node, tree.Infix) and node not in inner:
            operands, operations = _flattened(node)
            inner.update(operations)
            yield from _in_chain(operands, operations)
        elif isinstance(node, tree.Prefix):
            yield from _receiver(node.operand)
        elif isinstance(node, tree.Choice) and not node.in_words and node.span in values:
            yield from _in_choice(node)
        elif isinstance(node, tree.Group) and len(node.items) > 1:
            first = node.items[0]
            if isinstance(first, tree.Choice) and not first.in_words and first.span in values:
                yield first.span, f"takes all later values into this `?:`. {_MEND}"


def _flattened(root: tree.SyntaxNode) -> tuple[list[tree.SyntaxNode], list[tree.Infix]]:
    """The operands and the operations that no parenthesis hides, in the order of the text."""
    operands, operations, pending = [], [], [root]
    while pending:
        if isinstance(node := pending.pop(), tree.Infix):
            operations.append(node)
            pending += (node.right, node.left)
        else:
            operands.append(node)
    return operands, sorted(operations, key=lambda each: each.symbol_start)


def _in_chain(operands: list[tree.SyntaxNode], operations: list[tree.Infix]) -> Iterator[Finding]:
    for operation in operations:
        if isinstance(operation.right, tree.Infix):
            order = f"`{operation.symbol}` before `{operation.right.symbol}`"
            yield operation.right.span, f"has no precedence, and applies {order}. {_MEND}"
    symbols = [each.symbol for each in operations]
    last_loose = max((at for at, each in enumerate(symbols) if each not in ("*", "/")), default=-1)
    for at, operand in enumerate(operands[:-1]):
        # The minus of a product's factor may as well be the minus of the rest of the product.
        harmless = at > last_loose and (at == 0 or symbols[at - 1] == "*")
        if (greedy := _greedy(operand)) and not (greedy == "-" and harmless):
            yield operand.span, f"applies `{greedy}` to all that follows it. {_MEND}"
    for operand in operands[1:]:
        yield from _receiver(operand)


def _greedy(node: tree.SyntaxNode) -> str | None:
    """What in an operand would also take the text to its right, a minus sign last."""
    found = None
    while isinstance(node, tree.Prefix):
        operand = node.operand
        is_sign = isinstance(operand, tree.Number) and operand.span.start == node.span.start + 1
        if not is_sign and found in (None, "-"):
            found = node.symbol
        node = operand
    if isinstance(node, tree.Call) and (node.juxtaposed or node.name.text == "sigma"):
        return node.name.text
    return found


def _receiver(operand: tree.SyntaxNode) -> Iterator[Finding]:
    node = operand
    while isinstance(node, tree.Index):
        node = node.target
    if isinstance(node, tree.Method):
        yield operand.span, f"applies `{node.name.text}` to all that comes before it. {_MEND}"


def _in_choice(node: tree.Choice) -> Iterator[Finding]:
    if isinstance(node.otherwise, tree.Choice) and not node.otherwise.in_words:
        yield node.otherwise.span, f"groups `?:` to the left. {_MEND}"
    yield from _receiver(_flattened(node.otherwise)[0][0])
    last = _flattened(node.condition)[0][-1]
    if isinstance(last, tree.Call) and last.juxtaposed:
        yield last.span, f"applies `{last.name.text}` to all that follows it. {_MEND}"
