"""Asking what the parser would accept next, without building anything."""

from typing import NamedTuple

from flowcert_language.syntax.tables import tables

LONGEST_COMPLETION = 40
# The first of these that fits always brings a statement nearer to its end.
_FILLERS = (")", "]", "}", "fi", ":", "then", "else", "in", "->", "=", ";", "NAME", "{", "(")


class Stack(NamedTuple):
    """The parser's states as a linked list, which trials can share."""

    state: int
    below: "Stack | None"
    height: int


def empty_stack() -> Stack:
    return Stack(tables().start, None, 0)


def advance(stack: Stack, kind: str) -> Stack | None:
    """The stack after a token of this kind, or None if it does not fit."""
    _, shifts, reductions = tables()
    while reduction := reductions[stack.state].get(kind):
        for _ in range(reduction.size):
            stack = stack.below or stack
        stack = Stack(shifts[stack.state][reduction.symbol], stack, stack.height + 1)
    state = shifts[stack.state].get(kind)
    return None if state is None else Stack(state, stack, stack.height + 1)


def filler(stack: Stack) -> str:
    """The kind of token that brings a statement nearest to its end."""
    return next(each for each in _FILLERS if advance(stack, each))


def completion(stack: Stack, kind: str) -> tuple[str, ...] | None:
    """What has to come before a token of this kind fits, if anything short makes it fit."""
    fillers: list[str] = []
    while not advance(stack, kind):
        if kind != "END" and (advance(stack, "END") or len(fillers) > LONGEST_COMPLETION):
            return None
        fillers.append(filler(stack))
        stack = advance(stack, fillers[-1]) or stack
    return tuple(fillers)
