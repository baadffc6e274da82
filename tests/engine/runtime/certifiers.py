"""Certifiers that between them use the whole language, in ways that the bundled ones do not."""

INTERVAL = """
def Shape as (Float hi, Float lo) {{[curr[lo] <= curr, curr <= curr[hi]]}};
func down(Neuron n, Float c) = c > 0 ? n[lo] * c : n[hi] * c;
func up(Neuron n, Float c) = max(c * n[lo], c * n[hi]);
func e(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
{functions}
transformer t {{ Affine -> {affine}; Relu -> {relu}; {rules} }}
{transformers}
flow(forward, n[layer], {stop}, t);
{flows}
"""


def interval(
    functions="",
    affine="(e(prev, curr).map(up), e(prev, curr).map(down))",
    relu="(max(prev[hi], 0), max(prev[lo], 0))",
    rules="",
    transformers="",
    stop="true",
    flows="",
):
    return INTERVAL.format(**locals())


POLY = """
def Shape as (PolyExp over, Float a, PolyExp under, Float b)
    {{curr[over] >= curr and curr[a] >= curr and curr[under] <= curr and curr[b] <= curr}};
func least(Neuron n, Float c) = {least};
func most(Neuron n, Float c) = 0 >= c ? c * n[b] : c * n[a];
func sink(Neuron n, Float c) = {sink};
func rise(Neuron n, Float c) = c < 0 ? c * n[under] : c * n[over];
func e(Neuron List xs, Neuron y) = y[bias] + y[weight].dot(xs);
{functions}
func lo(PolyExp p, Neuron y) = p.traverse(backward, {priority}, {stop}, sink){{{below}}}.map(least);
func hi(PolyExp p, Neuron y) = p.traverse(backward, {priority}, {stop}, rise){{{above}}}.map(most);
transformer t {{
    Affine -> ({over}, hi(e(prev, curr), curr), {under}, lo(e(prev, curr), curr));
    Relu -> prev[b] >= 0 ? ({active}) : prev[a] <= 0 ? (0, 0, 0, 0)
        : ((prev - prev[b]) * prev[a] / (prev[a] - prev[b]), prev[a], {slope} * prev, 0);
}}
flow(forward, n[layer], false, t);
"""


def poly(
    functions="",
    least="c >= 0 ? c * n[b] : c * n[a]",
    sink="c >= 0 ? c * n[under] : c * n[over]",
    priority="-n[layer]",
    stop="false",
    below="p <= y",
    above="p >= y",
    over="e(prev, curr)",
    under="e(prev, curr)",
    active="prev, prev[a], prev, prev[b]",
    slope="0",
):
    return POLY.format(**locals())


ZONOTOPE = """
def Shape as (SymExp z) {{[curr In curr[z]]}};
func minus(Noise s, Float c) = {minus};
func plus(Noise s, Float c) = max(c, -c);
func twice(Noise s, Float r, Float l) = (r > l ? r * s / 2 : 0) + (r >= l ? r * s / 2 : r * s);
func relax(SymExp z, Float l, Float u) = l >= 0 ? z : u <= 0 ? 0
    : u / (u - l) * (z - l / 2) + {noise};
transformer t {{
    Affine -> (sum(prev[z] * curr[weight]) + curr[bias]);
    Relu -> (relax(prev[z], prev[z].map(minus), prev[z].map(plus)));
}}
flow(forward, n[layer], false, t);
"""


def zonotope(minus="min(c, -c)", noise="u * l / (u - l) / 2 * eps"):
    return ZONOTOPE.format(**locals())


CENTRED = """
def Shape as (Float m, Float r) {[curr[m] - curr[r] <= curr, curr <= curr[m] + curr[r]]};
func size(Float w) = max(w, -w);
transformer t {
    Affine -> (prev[m].dot(curr[weight]) + curr[bias], prev[r].dot(curr[weight].map_list(size)));
    Relu -> ((max(prev[m] + prev[r], 0) + max(prev[m] - prev[r], 0)) / 2,
        (max(prev[m] + prev[r], 0) - max(prev[m] - prev[r], 0)) / 2);
}
flow(forward, n[layer], false, t);
"""

MAGNITUDE = """
def Shape as (Float m) {[-curr[m] <= curr, curr <= curr[m]]};
func size(Float w) = max(w, -w);
transformer t {
    Affine -> (prev[m].dot(curr[weight].map_list(size)) + size(curr[bias]));
    Relu -> (prev[m]);
}
flow(forward, n[layer], false, t);
"""

FLAGGED = """
def Shape as (Float lo, Float hi, Bool signed, Int depth)
    {[curr[lo] <= curr, curr <= curr[hi], !curr[signed] or curr >= 0]};
func down(Neuron n, Float c) = c > 0 ? c * (n[signed] ? max(n[lo], 0) : n[lo]) : c * n[hi];
func up(Neuron n, Float c) = -down(n, -c);
func e(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
transformer t {
    Affine -> (e(prev, curr).map(down), e(prev, curr).map(up), false, max(prev[depth]) + 1);
    Relu -> (prev[lo], max(prev[hi], 0) + prev[depth], prev[signed] != true, prev[depth]);
}
flow(forward, n[layer], false, t);
"""

ONE_SIDED = """
def Shape as (PolyExp L) {[curr[L] <= curr]};
transformer t { Affine -> (prev.dot(curr[weight]) + curr[bias]); Relu -> (0); }
flow(forward, n[layer], false, t);
"""

PROGRAMMED = """
def Shape as (Float lo, Float hi, Ct c) {{[curr[lo] <= curr, curr <= curr[hi], curr[c]]}};
func e(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
transformer t {{
    Affine -> (lp(minimize, e(prev, curr), prev[c]), lp(maximize, e(prev, curr), prev[c]),
        curr == e(prev, curr));
    Relu -> (max(prev[lo], 0), max(prev[hi], 0), {relu});
}}
flow(forward, n[layer], false, t);
"""
WITHIN = "prev >= prev[lo] and !(prev > prev[hi])"
CASES = "(prev < 0 and curr == 0 or prev >= 0 and curr == prev)"

BACKWARD = """
func bottom(PolyExp p) = p.map(down);
func top(PolyExp p) = p.map(up);
transformer back {
    rev_Affine -> (min(curr[hi], min(curr[equations].map_list(top))),
        max(curr[lo], max(curr[equations].map_list(bottom))));
    rev_Relu -> (min(curr[hi], prev[hi]), prev[lo] > 0 ? max(curr[lo], prev[lo]) : curr[lo]);
    rev_Maxpool -> (min(curr[hi], min(prev[hi])) + len(curr_list), curr[lo]);
    rev_Neuron_add -> (min(curr[hi], prev_0[hi] - prev_1[lo]) + 1, curr[lo]);
}
transformer again { Relu -> (min(curr[hi], max(prev[hi], 0)) + 1 / 4, curr[lo]); }
"""

SOUND = {
    "other names and order": poly(),
    "half slope": poly(slope="0.5"),
    "chord slope": poly(slope="prev[a] / (prev[a] - prev[b])"),
    "free slope": poly(slope="(eps + 1) / 2"),
    "fields passed on": poly(active="prev[over], prev[a], prev[under], prev[b]"),
    "clipped coefficients": poly(
        least="n[b] * max(c, 0) + min(0, c) * n[a]",
        sink="max(c, 0) * n[under] + min(c, 0) * n[over]",
    ),
    "negated upper function": poly(
        least="-(0 >= -c ? -c * n[b] : -c * n[a])",
        sink="-(-c < 0 ? -c * n[under] : -c * n[over])",
    ),
    "two biases": poly(over="e(prev, curr) + 1 / 8", under="e(prev, curr) - 1 / 3"),
    "falling line": poly(
        over="e(prev, curr) + 1 / 8",
        under="e(prev, curr) - 1 / 3",
        active="prev, prev[a], 3 * prev[b] / 2 - prev / 2, prev[b]",
    ),
    "depth stop": poly("func far(Neuron y, Neuron n) = y[layer] - n[layer] > 2;", stop="far(y)"),
    "depth stop by number": poly(
        "func far(Float k, Neuron n) = n[layer] < k;", stop="far(y[layer] - 2 - y[bias] / 9)"
    ),
    "stop at open signs": poly(stop="n[b] < 0 and n[a] > 0"),
    "stop at constants": poly(stop="n[b] == n[a]"),
    "lines by centre and radius": poly(
        least="c * (n[a] + n[b]) / 2 - abs(c) * (n[a] - n[b]) / 2",
        sink="(c * (n[over] + n[under]) - abs(c) * (n[over] - n[under])) * 0.5",
    ),
    "stop at small terms": poly("func small(Neuron n, Float c) = c * c < 0.1;", stop="small"),
    "earliest first": poly(priority="n[layer]"),
    "all at once": poly(priority="0"),
    "widest first": poly(priority="-n[layer] * 100 + n[b] - n[a]"),
    "invariant with no direction": poly(below="true", above="true"),
    "curved replacement": poly(sink="(c >= 0 ? c * n[under] : c * n[over]) - c * c / 64"),
    "curved bound": poly(least="min(c * n[b], c * n[a]) - c * c / 64"),
    "expressions over the inputs": poly(
        over="prev[over].dot(curr[weight]) * 0 + e(prev, curr).map(rise)",
        under="e(prev, curr).map(sink)",
        active="prev[over], prev[a], prev[under], prev[b]",
    ),
    "stored traversal": poly(
        "func keep(PolyExp p, Neuron y) = "
        "p.traverse(backward, -n[layer], n[layer] == 0, sink){p <= y};",
        under="keep(e(prev, curr), curr)",
    ),
    "zonotope alone": zonotope(),
    "curved zonotope bound": zonotope(minus="min(c, -c) - c * c"),
    "one symbol in two branches": zonotope(noise="twice(eps, -u * l / (u - l) / 2, 0.05)"),
    "centre and radius": CENTRED,
    "magnitude": MAGNITUDE,
    "flags and counts": FLAGGED,
    "lists": interval(
        "func same(Float x) = x; func beats(Float x, Float y) = x > y;",
        affine="""(sum(curr[weight] * prev[hi].map_list(same)) * 0 + e(prev, curr).map(up)
            + len(argmax(curr[weight], beats)) + avg(prev[hi].concat(prev[hi]) - prev[lo]),
            e(prev, curr).map(down) - len(argmin(prev[lo], beats))
            - max([1, 2, curr[bias], 3, 4]))""",
    ),
    "a count of terms": interval(
        "func one(Neuron n, Float c) = 1;",
        affine="(e(prev, curr).map(up) + prev.dot(curr[weight]).map(one), e(prev, curr).map(down))",
    ),
    "functions": interval(
        relu="(sqrt(prev[hi] * prev[hi]) + exp(-sigma(prev[lo])), tanh(max(prev[lo], 0)))"
    ),
    "more functions": interval(
        relu="(erf(prev[hi]) + cos(prev[lo]) + 9, log(1 + abs(prev[lo])) * sin(prev[hi]) - 9)"
    ),
    "stopped flow": interval(stop="n[last_layer] == 1"),
    "linear program": PROGRAMMED.format(
        relu=f"{WITHIN} and curr >= prev and curr >= 0 and curr <= max(prev[hi], 0)"
    ),
    "disjunction": PROGRAMMED.format(relu=f"{WITHIN} and {CASES}"),
}

SPARE_INTERVAL = """
def Shape as (Float lo, Float hi, Float l, Float u)
    {[curr[lo] <= curr, curr <= curr[hi], curr[l] <= curr, curr <= curr[u]]};
func down(Neuron n, Float c) = c > 0 ? c * n[lo] : c * n[hi];
func least(PolyExp p) = (p - 1 / 3).map(down);
func e(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
func low(Neuron List xs, Neuron y) = least(e(xs, y));
func high(Neuron List xs, Neuron y) = -least(-e(xs, y));
transformer t {
    Affine -> (low(prev, curr), high(prev, curr), low(prev, curr), high(prev, curr));
    Relu -> (prev[lo], max(prev[hi], 0), max(prev[l], 0), max(prev[u], 0));
}
flow(forward, n[layer], false, t);
"""

THERE_AND_BACK = interval(
    rules="Maxpool -> (max(prev[hi]), max(prev[lo])); "
    "Neuron_add -> (prev_0[hi] + prev_1[hi], prev_0[lo] + prev_1[lo]);",
    relu="(max(prev[hi], 0) + 1, max(prev[lo], 0))",
    affine="(e(prev, curr).map(up) - curr[last_layer] / 4, e(prev, curr).map(down))",
    transformers=BACKWARD,
    flows="flow(backward, -n[layer], n[layer] == 0, back); flow(forward, n[layer], true, again);",
)
