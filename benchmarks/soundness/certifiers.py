"""Random certifiers, as text.

A shape is put together from parts, and may get further conjuncts, true or false. Each rule has a
plain version that is sound, and an odd one. That adds a blunder, or a large multiple of something
that is zero over the reals but that rounding may move.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from random import Random

Grammar = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Part:
    """Fields, their conjuncts, and their values from bounds {a} <= {b} and lines {A} <= {B}."""

    fields: tuple[str, ...]
    condition: str
    values: tuple[str, ...]
    grammar: Grammar


# Each shape has one of these, which says what the least and the greatest value of `n` are.
RANGES = (
    Part(
        ("Float l", "Float u"),
        "curr[l] <= curr, curr <= curr[u]",
        ("{a}", "{b}"),
        {
            "least": ("n[l]",),
            "most": ("n[u]",),
            "field": ("curr[l]", "curr[u]"),
            "key": ("n[u]", "-n[l]") * 2,
        },
    ),
    Part(
        ("Float m", "Float r"),
        "curr[m] - curr[r] <= curr, curr - curr[m] <= curr[r]",
        ("({a} + {b}) / 2", "({b} - {a}) / 2"),
        {
            "least": ("n[m] - n[r]",),
            "most": ("n[m] + n[r]",),
            "field": ("curr[m]", "curr[r]"),
            "key": ("n[m]", "-n[r]"),
        },
    ),
    Part(
        ("Float p", "Float q"),
        "-3 * curr <= curr[p] + 0.1, !(curr > curr[q]), curr[q] >= curr",
        ("-3 * {a} - 0.1", "{b}"),
        {
            "least": ("-(n[p] + 0.1) / 3",),
            "most": ("n[q]",),
            "field": ("curr[p]", "curr[q]"),
            "key": ("n[q]", "-n[p]") * 2,
        },
    ),
)
EXTRAS = (
    Part(
        ("PolyExp L", "PolyExp U"),
        "curr[L] <= curr, curr <= curr[U]",
        ("{A}", "{B}"),
        {"under": ("n[L]",) * 4, "over": ("n[U]",) * 4, "terms": ("curr[L]",)},
    ),
    Part(
        ("SymExp z",),
        "curr In curr[z]",
        ("({a} + {b}) / 2 + ({b} - {a}) / 2 * eps",),
        {"under": ("n[z].map(sink)",)},
    ),
    Part(("Ct k",), "curr[k]", ("{A} <= curr and curr <= {B}",), {"known": ("n[k]",) * 2}),
    Part(
        ("Bool on", "Float cap"),
        "!curr[on] or curr <= curr[cap]",
        ("{b} < 1", "min({b}, 1)"),
        {"over": ("(n[on] ? min(n[cap], hi(n)) : hi(n))",)},
    ),
    Part(("Int depth",), "curr[depth] >= 0", ("curr[layer]",), {}),
)

PRELUDE = """
const steps = {steps};
operator Silu(x) = x * sigma(x);
func lo(Neuron n) = {least};
func hi(Neuron n) = {most};
func sink(Noise e, Float c) = -max(c, -c);
func least(Neuron n, Float c) = {product};
func most(Neuron n, Float c) = -least(n, -c);
func below(Neuron n, Float c) = c >= 0 ? c * {under} : c * {over};
func above(Neuron n, Float c) = c >= 0 ? c * {over} : c * {under};
func known(Neuron n) = {known};
func boxed(Neuron n) = lo(n) <= n and n <= hi(n);
func line(PolyExp y, PolyExp e) = e.traverse(backward, {priority}, {stop}, below){{e <= y}};
func low(PolyExp y, PolyExp e) = line(y, e).map(least);
func high(PolyExp y, PolyExp e) =
    e.traverse(backward, {priority}, {stop}, above){{e >= y}}.map(most);
func solved(Neuron n, PolyExp e) = lp(minimize, e, [boxed(n), known(n)]);
func affine(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
func size(Float a) = max(a, -a);
func minus(Float a, Float b) = a - b;
func twice(Float a) = a - a;
func spread(Float List xs) = max(xs) - min(xs);
func beats(Float a, Float b) = a >= b;
func again(Float a, Bool test, Neuron n, Float c) = c * (test ? a : 0);
func inner(Float a, Bool test, Neuron n) = (test ? a : 0) - (1 * n).map(again(a, test));
func ends(Neuron n) = (lo(n), hi(n));
func halve(Float goal, Float a, Float b) = let t = (a + b) / 2 in t < goal ? (t, b) : (a, t);
func guess(Neuron n, PolyExp e) = let (a, b) = iterate(steps, ends(n), halve(e.map(least))) in a;
func shrunk(Float a) = {shrunk};
func pick(Neuron n, PolyExp e) = best([e.map(least), hi(n), 0.5], shrunk);
func rank(Neuron n) = {key};
func ranks(Neuron List xs) = sort(xs, rank).map_list(rank);
func steep(Float t) = sigma(t) * (1 - sigma(t));
func tangent(Neuron n, Float t) =
    t <= 0 and sigma(t) + steep(t) * (hi(n) - t) <= sigma(hi(n))
        ? sigma(t) + steep(t) * (n - t)
        : sigma(lo(n));
func sloped(Neuron n, Float k) = k * n + lowest(k, lo(n), hi(n));
func anew(Neuron x, Neuron n, Float c) = c * {rounded}(x, x);
func ignoring(Neuron x, Float a) = {rounded}(x, x);
func own(Neuron n) = {rounded}(n, {same});
func weighed(Float List xs, Float List w) = sum(xs * w) - sum(xs.concat([0.0]) * w);
func zero(Neuron n) = {zero};
"""

# The first choice of each kind ends the recursion.
GRAMMAR: Grammar = {
    "product": ("c >= 0 ? c * lo(n) : c * hi(n)", "min(c * lo(n), c * hi(n))"),
    "under": ("lo(n)",),
    "over": ("hi(n)",),
    "known": ("n >= lo(n)", "n <= lo(n) or n >= lo(n) and n <= hi(n)"),
    "priority": ("-n[layer]", "0", "lo(n) - hi(n)"),
    "stop": ("false", "false", "n[layer] < 2", "hi(n) - lo(n) < 0.3"),
    "rounded": ("low", "low", "high", "solved", "guess", "pick"),
    "steps": ("3", "0", "60"),
    "shrunk": ("a", "sin(a)", "-abs(a)", "0"),
    "key": ("hi(n) - lo(n)", "erf(hi(n))", "n[curved]"),
    "same": ("n", "({same} + 0.1 + 1e15 - 1e15 - 0.1)", "({same} / 3 * 3)", "(0.1 * {same} * 10)"),
    "test": (
        "lo(n) < 0",
        "hi(n) > 0.5",
        "n[layer] == 1",
        "n[curved] == 1",
        "cos(hi(n)) > 0",
        "sigma(lo(n)) > 0.5",
        "!({test})",
    ),
    "items": (
        "[n, {same}].map_list({rounded}(n))",
        "[{same}].concat([{same}]).map_list({rounded}(n))",
        "[1, 2].map_list(ignoring(n))",
        "[own(n), own(n)]",
        "argmax({items}, beats)",
        "sort({items}, shrunk)",
    ),
    "zero": (
        "twice(own(n))",
        "own(n) - own(n)",
        "low(n, {same}) - low(n, {same})",
        "solved(n, {same}) - solved(n, {same})",
        "spread({items})",
        "spread({items})",
        "[n, {same}].map_list({rounded}(n)).dot([1, -1])",
        "sum({items}) - sum({items})",
        "(1 * n).map(anew(n)) - (n + 0).map(anew(n))",
        "inner(lo(n) < 0 ? own(n) : 1, lo(n) < 0, n)",
        "({test} ? own(n) : 0) + (!({test}) ? own(n) : 0) - own(n)",
        "({test} ? {zero} : {zero})",
        "minus({same}.map(least), lo(n))",
        "guess(n, {same}) - guess(n, {same})",
        "pick(n, {same}) - pick(n, {same})",
        "(let (a, b) = (own(n), own(n)) in a - b)",
        "(let a = own(n) in let (b, c) = ({test} ? (a, 1) : (1, a)) in b + c - a - 1)",
        "sort([lo(n), 1], shrunk).dot([1, 1]) - lo(n) - 1",
        "sort([lo(n), 1], shrunk).dot([1, 0]) - min(lo(n), 1)",
        "abs(own(n)) - size(own(n))",
        "erf(lo(n)) + erf(-lo(n))",
        "log(exp(lo(n))) - lo(n)",
        "max(sin(hi(n)) + cos(lo(n)) - 2, 0)",
    ),
    "factor": ("1", "1e3", "1e9", "1e18"),
    "blunder": ("0.5", "0.001", "1e-9"),
    # For the shape, which has no functions to call.
    "field": (),
    "number": ("{field}", "{field}", "1", "curr[layer]", "({number} - {number})", "{count}"),
    "count": (
        "{terms}.map(1)",
        "{terms}.map(2)",
        "{terms}.traverse(backward, 0, false, 0){{true}}.map(1)",
    ),
    "terms": ("(1)", "{field}", "{terms}.traverse(backward, 0, false, {field}){{true}}"),
    "claim": (
        "{count} >= 0",
        "{count} * {count} >= 0",
        "exp({field}) > 0",
        "sigma({number}) < 1",
        "tanh({number}) > -1",
        "sqrt(1 + {field} * {field} * 0) > 0",
        "lp(minimize, curr, [curr >= {number}, true]) <= curr or true",
        "lp(maximize, curr, [curr <= curr]) >= curr",
        "max([{number}, 0]) >= 0",
    ),
    "conjunct": (
        "{claim}",
        "{claim}",
        "!({claim})",
        "(curr[layer] > 0 or {claim})",
        "{never}, {count} >= 0",
    ),
    # False for every neuron, but only by what is known of the function.
    "never": ("tanh({field}) < -1", "sigma({number}) > 1", "exp({field}) <= 0"),
}


@dataclass(frozen=True)
class Sound:
    """Choices of sound bounds and lines for an operator, and of `zero`s of its operands."""

    a: tuple[str, ...]
    b: tuple[str, ...]
    A: tuple[str, ...] = ()
    B: tuple[str, ...] = ()
    zero: tuple[str, ...] = ("zero(prev)",)


E = "affine(prev, curr)"
OF_LISTS = (
    "sum(prev.map_list(zero))",
    "max(prev.map_list(own)) - max(prev.map_list(own))",
    "rank(best(prev, rank)) - max(prev.map_list(rank))",
    "ranks(prev).dot([1]) - min(prev.map_list(rank))",
    "own(best(prev, rank)) - own(best(prev, rank))",
    "sum(ranks(prev) - prev.map_list(rank))",
    "max(ranks(prev).dot([1, -1]), 0) * (len(prev) > 1 ? 1 : 0)",
)
CHORD = "(lo(prev) >= 0 ? prev : hi(prev) <= 0 ? 0 : {})".format(
    "hi(prev) * (prev - lo(prev)) / (hi(prev) - lo(prev))"
)
FORWARD = {
    "Affine": Sound(
        (f"{E}.map(least)", f"low(curr, {E})", f"lp(minimize, {E}, prev.map_list(boxed))"),
        (f"{E}.map(most)", f"high(curr, {E})"),
        (E, f"line(curr, {E})"),
        (E,),
        (*OF_LISTS, "weighed(prev.map_list(own), curr[weight])"),
    ),
    "Relu": Sound(
        ("max(lo(prev), 0)", "max(low(prev, prev), 0)"),
        ("max(hi(prev), 0)",),
        ("prev", "(1 + eps) / 2 * prev", "free(0, 1, 0.3) * prev"),
        (CHORD,),
        # `zero` is also given to built-ins, where `free` cannot stand.
        (*("zero(prev)",) * 4, "twice(free(-1, 1, 0))", "free(0, 1, 0.5) - free(0, 1, 0.5)"),
    ),
}
OPTIONAL = {
    "Sigmoid": Sound(
        ("sigma(lo(prev))",), ("sigma(hi(prev))", "1"), ("tangent(prev, guess(prev, prev))",)
    ),
    "Silu": Sound(("min(lo(prev), 0)",), ("max(hi(prev), 0)",), (), (CHORD,)),
    "Elementwise": Sound(
        ("lowest(0, lo(prev), hi(prev))",),
        ("highest(0, lo(prev), hi(prev))",),
        ("sloped(prev, free(-1, 2, 0.5))", "sloped(prev, guess(prev, prev))"),
        ("(0.3 * prev + highest(0.3, lo(prev), hi(prev)))",),
        ("zero(prev)", "lowest(1, lo(prev), hi(prev)) - lowest(1 / 3 * 3, lo(prev), hi(prev))"),
    ),
    "Maxpool": Sound(
        ("max(prev.map_list(lo))",),
        ("max(prev.map_list(hi))",),
        ("avg(prev)", "best(prev, rank)", "sort(prev, rank).dot([1])"),
        (),
        OF_LISTS,
    ),
    "Neuron_add": Sound(
        ("low(curr, prev_0 + prev_1)", "(lo(prev_0) + lo(prev_1))"),
        ("(prev_0 + prev_1).map(most)",),
        ("(prev_0 + prev_1)",),
        ("(prev_0 + prev_1)",),
        ("zero(prev_0)", "(own(prev_0) - own(prev_1)) * 0", "zero(prev_1)"),
    ),
}
LATER = {
    "forward": {
        "Relu": Sound(("max(lo(curr), lo(prev))",), ("hi(curr)",), ("prev",), (), ("zero(curr)",)),
        "Affine": Sound((f"max(lo(curr), low(curr, {E}))",), ("hi(curr)",), (E,), (E,), OF_LISTS),
    },
    "backward": {
        "rev_Relu": Sound(("lo(curr)",), ("min(hi(curr), hi(prev))",), (), (), ("zero(curr)",)),
        "rev_Affine": Sound(
            ("max(lo(curr), max(curr[equations].map_list(floor)))",),
            ("hi(curr)",),
            zero=("zero(curr)", *OF_LISTS),
        ),
    },
}


@dataclass(frozen=True)
class Draft:
    """`rules` has the plain and the odd version of each, by transformer and operator."""

    head: str
    rules: Mapping[tuple[str, str], tuple[str, str]]
    flows: str
    is_vacuous: bool  # whether it is known that no neuron meets the shape

    @property
    def base(self) -> str:
        """The file that `text` imports, with every plain rule."""
        return (
            self.head + self._transformers("plain_{}", 0, ()) + self.flows.format(prefix="plain_")
        )

    def text(self, plain: Container[tuple[str, str]] = ()) -> str:
        """The odd rules, but for those that it inherits in their `plain` version."""
        heirs = self._transformers("{0} extends plain_{0}", 1, plain)
        return f'import "base.cf";\n{heirs}' + self.flows.format(prefix="")

    def _transformers(self, title: str, version: int, left_out: Container[tuple[str, str]]) -> str:
        bodies = {name: "" for name, _ in self.rules}
        for key, versions in self.rules.items():
            bodies[key[0]] += "" if key in left_out else f"    {key[1]} -> {versions[version]};\n"
        return "".join(f"transformer {title.format(k)} {{\n{b}}}\n" for k, b in bodies.items())


class _Expansion(dict[str, str]):
    """Gives a new random expression of a kind each time that `format_map` asks for one."""

    def __init__(self, random: Random, grammar: Grammar, depth: int, used: set[str]) -> None:
        self.random, self.grammar, self.depth, self.used = random, grammar, depth, used

    def __missing__(self, kind: str) -> str:
        self.used.add(kind)
        choices = self.grammar[kind]
        chosen = self.random.choice(choices) if self.depth else choices[0]
        inner = _Expansion(self.random, self.grammar, max(0, self.depth - 1), self.used)
        return chosen.format_map(inner)


def draft(seed: int) -> Draft:
    random = Random(seed)
    parts = [random.choice(RANGES), *random.sample(EXTRAS, random.randint(0, 2))]
    random.shuffle(parts)
    grammar = dict(GRAMMAR)
    for part in parts:
        grammar |= {kind: grammar.get(kind, ()) + more for kind, more in part.grammar.items()}
    expansion = _Expansion(random, grammar, depth=3, used=set())
    fields = ", ".join(field for part in parts for field in part.fields)
    conjuncts = [part.condition for part in parts]
    conjuncts += [expansion["conjunct"] for _ in range(random.choice((0, 0, 1, 2, 3)))]
    head = f"def Shape as ({fields}) {{[{', '.join(conjuncts)}]}};{PRELUDE.format_map(expansion)}"
    head += "func floor(PolyExp e) = e.map(least);\n"

    stop = random.choice(("false", "false", "false", "n[last_layer] == 1"))
    flows = f"flow(forward, n[layer], {stop}, {{prefix}}first);\n"
    wanted = {"first": FORWARD | dict([random.choice(list(OPTIONAL.items()))])}
    for name in ("second", "third")[: random.choice((0, 0, 1, 2))]:
        direction, rules = random.choice(list(LATER.items()))
        wanted[name] = dict([random.choice(list(rules.items()))])
        stop = random.choice(("false", "lo(n) > 0"))
        flows += f"flow({direction}, 0, {stop}, {{prefix}}{name});\n"
    versions = {
        (name, operator): _versions(expansion, parts, sound)
        for name, rules in wanted.items()
        for operator, sound in rules.items()
    }
    return Draft(head, versions, flows, "never" in expansion.used)


def _versions(expansion: _Expansion, parts: list[Part], sound: Sound) -> tuple[str, str]:
    random = expansion.random
    plain = {"a": random.choice(sound.a), "b": random.choice(sound.b)}
    plain["A"] = random.choice((*sound.A, *sound.A, plain["a"]))
    plain["B"] = random.choice((*sound.B, *sound.B, plain["b"]))
    change = f"{expansion['factor']} * size({random.choice(sound.zero)})"
    change = expansion["blunder"] if random.random() < 0.3 else change
    place = random.choice("aabbAB")
    odd = plain | {place: f"({plain[place]} {'+' if place in 'aA' else '-'} {change})"}

    def rule(ends: Mapping[str, str]) -> str:
        values = (f"({value.format_map(ends)})" for part in parts for value in part.values)
        return f"({', '.join(values)})"

    return rule(plain), rule(odd)
