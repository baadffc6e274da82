"""Walking the typed program."""

from collections.abc import Iterator

from flowcert_language import program as p

_ONE_CALLBACK = (p.Map, p.MapList, p.ArgBest, p.Ranked, p.Iterate)


def children(expr: p.Expr) -> tuple[p.Expr, ...]:
    """The sub-expressions in `expr`'s own scope: fixed arguments, but no function's body."""
    match expr:
        case p.Variable() | p.Number():
            return ()
        case p.Binary():
            return expr.left, expr.right
        case p.FieldOf() | p.MetadataOf() | p.Item():
            return (expr.target,)
        case p.Call() | p.Primitive():
            return expr.arguments
        case p.Conditional():
            return expr.condition, expr.then, expr.otherwise
        case p.Unary():
            return (expr.operand,)
        case p.ListOf() | p.Several():
            return expr.items
        case p.Map() | p.MapList() | p.ArgBest() | p.Ranked() | p.Iterate():
            return expr.target, *expr.function.fixed
        case p.Traverse():
            fixed = (each for callback in callbacks(expr) for each in callback.fixed)
            return expr.target, *fixed, expr.invariant
        case p.LinearProgram():
            return expr.objective, expr.constraints
        case p.Free():
            return expr.lower, expr.upper, expr.start
    return ()


def callbacks(expr: p.Expr) -> tuple[p.Callback, ...]:
    """The functions that a built-in is given."""
    if isinstance(expr, _ONE_CALLBACK):
        return (expr.function,)
    if isinstance(expr, p.Traverse):
        return tuple(each for each in (expr.priority, expr.stop, expr.replace) if each)
    return ()


def called(expr: p.Expr) -> tuple[p.Function, ...]:
    """The functions that `expr` itself calls, directly or as callbacks."""
    if isinstance(expr, p.Call):
        return (expr.function,)
    return tuple([callback.function for callback in callbacks(expr)])


def descendants(*roots: p.Expr) -> Iterator[p.Expr]:
    """The roots and all their sub-expressions, parents first and left to right."""
    pending = list(reversed(roots))
    while pending:
        expr = pending.pop()
        yield expr
        pending.extend(reversed(children(expr)))


def reachable(*roots: p.Expr) -> Iterator[p.Expr]:
    """The descendants of the roots and, once each, of every function that they can call."""
    pending, seen = list(roots), set[p.Function]()
    for root in pending:
        for expr in descendants(root):
            yield expr
            for function in called(expr):
                if function not in seen:
                    seen.add(function)
                    pending.append(function.body)


def body_expressions(body: p.RuleBody) -> Iterator[p.Expr]:
    """The conditions and values of a rule, in the order of the text."""
    if isinstance(body, p.Values):
        yield from body.items
    else:
        yield body.condition
        yield from body_expressions(body.then)
        yield from body_expressions(body.otherwise)
