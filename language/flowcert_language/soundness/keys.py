"""What a verdict depends on, apart from where it stands in the text."""

from dataclasses import dataclass, fields, is_dataclass, replace
from fractions import Fraction
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from flowcert_language import program as p
from flowcert_language.operators import Operator
from flowcert_language.source import Span


@dataclass(frozen=True)
class Outline:
    """Equal `key`s mean equal verdicts, and then the `spans` correspond one to one."""

    key: str
    spans: tuple[Span, ...]


def rule_key(program: p.Program, rule: p.Rule) -> str:
    """Changes with the shape, the rule, the functions that it calls, the prover and Z3."""
    return outline(program.shape, rule).key


def outline(*roots: p.Shape | p.Rule | p.Flow | Operator) -> Outline:
    words, spans, seen = [prover_version()], [], dict[int, int]()
    pending: list[object] = list(roots)
    while pending:
        match part := pending.pop():
            case Span():
                spans.append(part)
            case tuple():
                words.append(f"[{len(part)}")
                pending += part
            case Fraction():
                words.append(f"{part.numerator:x}/{part.denominator:x}")
            case p.Rule() if part.transformer:
                pending.append(replace(part, transformer=""))  # An heir's rule is the same rule.
            case p.Function() if id(part) in seen:
                words.append(f"@{seen[id(part)]}")
            case _ if is_dataclass(part):
                if isinstance(part, p.Function):
                    seen[id(part)] = len(words)
                words.append(type(part).__name__)
                pending += (getattr(part, each.name) for each in fields(part))
            case _:
                words.append(repr(part))
    return Outline(sha256("\n".join(words).encode()).hexdigest(), tuple(spans))


@cache
def prover_version() -> str:
    """A digest of Z3's version and of the code that a verdict rests on."""
    package, digest = Path(p.__file__).parent, sha256(version("z3-solver").encode())
    for pattern in ("*.py", "*.cf", "soundness/**/*.py", "interpreter/*.py"):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()
