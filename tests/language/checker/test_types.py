from fractions import Fraction

import pytest

from flowcert_language import program as p
from flowcert_language.checker.analysis import load_program
from tests.language.checker.marked import SHAPE, check
from tests.language.programs import PRELUDE, meaning

PARAMETERS = (
    "Int i, Float x, Bool b, Neuron n, Noise z, PolyExp e, SymExp s, Neuron List ns, Ct List cs"
)
HELPERS = """
func above(Neuron a, Neuron b) = a[l] >= b[u];
func scaled(Float k, Neuron n) = k * n;
func deeper(Int k, Neuron n, Float c) = n[layer] < k;
func never(Neuron n) = (true);
"""


def body(expression):
    text = f"{PRELUDE}{HELPERS}func f({PARAMETERS}) = {expression};"
    return load_program(text).functions[-1].body


def rule(right_side):
    return load_program(f"{SHAPE}transformer t {{ Relu -> {right_side}; }}").rules[0].body


@pytest.mark.parametrize(
    ("expression", "type_"),
    [
        ("i + 1", "Int"),
        ("i / 2", "Float"),
        ("1e3", "Float"),
        ("-n", "PolyExp"),
        ("n + n", "PolyExp"),
        ("z + z", "SymExp"),
        ("x * z / 2", "SymExp"),
        ("eps * n", "PolyExp"),
        ("eps + e", "PolyExp"),
        ("x < i", "Bool"),
        ("x < n", "Ct"),
        ("b or n == e", "Ct"),
        ("!(x < n)", "Ct"),
        ("b ? n : 0", "PolyExp"),
        ("b ? n : n", "Neuron"),
        ("ns[l] * ns[layer]", "Float List"),
        ("ns[l] <= ns", "Ct List"),
        ("[x, 0]", "Float List"),
        ("sum(ns)", "PolyExp"),
        ("avg(ns[layer])", "Float"),
        ("len(cs)", "Int"),
        ("max(i, 1)", "Int"),
        ("min(x, 0, i)", "Float"),
        ("sqrt(i)", "Float"),
        ("ns.dot(ns[l])", "PolyExp"),
        ("ns[Z].dot(ns[l])", "SymExp"),
        ("ns.concat([x])", "PolyExp List"),
        ("ns.map_list(scaled x)", "PolyExp List"),
        ("argmax(ns, above)[u]", "Float List"),
        ("e.map(least)", "Float"),
        ("n.map(same)", "PolyExp"),
        ("s.map(spread)", "Float"),
        ("x.map(spread) + x.map(least)", "Float"),
        ("e.map(1)", "Float"),
        ("lp(maximize, n, cs)", "Float"),
    ],
)
def test_type_of(expression, type_):
    assert str(body(expression).type) == type_


def test_numbers_are_exact():
    assert body("0.1").value == Fraction(1, 10)
    assert body("1.5e-300").value == Fraction(15, 10**301)


def test_operators_refuse_what_has_no_meaning():
    check("""
        func a(Neuron n, SymExp s) = n * n;
        //                           ^^^^^ type-mismatch: would not be linear
        func b(Neuron n, SymExp s) = s * eps;
        //                           ^^^^^^^ type-mismatch: would not be linear
        func c(Neuron n, SymExp s) = 1 / n;
        //                           ^^^^^ type-mismatch: A divisor must be a number
        func d(Neuron n, SymExp s) = n <= s;
        //                           ^^^^^^ type-mismatch: use `In`
        func e(Neuron n, SymExp s) = n > 0 ? 1 : 0;
        //                           ^^^^^ type-mismatch: about the value of a neuron
        func f(Neuron n, SymExp s) = true ? n : s;
        //                           ^^^^^^^^^^^^ type-mismatch: a `Neuron` and a `SymExp`
        func g(Neuron n, SymExp s) = 0 <= n[l] <= 1;
        //                           ^^^^^^^^^^^^^^ type-mismatch: Join two comparisons with `and`
        func h(Neuron List ns) = ns[l] + 1;
        //                       ^^^^^^^^^ type-mismatch: A list pairs only with a list
        func i(Neuron n) = (n + n)[l] + -true + !1;
        //                  ^^^^^ type-mismatch: Only a neuron has fields
        //                               ^^^^ type-mismatch: `-` needs a number
        //                                       ^ type-mismatch: `!` needs a `Bool`
        func j(Neuron n) = [n, eps];
        //                     ^^^ type-mismatch
    """)


def test_calls_check_their_arguments():
    check("""
        func g(Int k, Neuron n) = k;
        func a(Neuron n) = g(1);
        //                 ^ argument-count: `g` takes 2 arguments (k, n), but gets 1
        func b(Neuron n) = g(1 / 2, n);
        //                   ^^^^^ type-mismatch: an `Int` as `k`, but `1 / 2` is a `Float`
        func c(Neuron n) = sum(n) + max(n, 0) + sqrt(n) + len(n, n);
        //                     ^ type-mismatch: `sum` needs a list
        //                              ^ type-mismatch: `max` compares numbers
        //                                           ^ type-mismatch
        //                                                ^^^ argument-count
        func d(Neuron List ns) = ns.dot(ns);
        //                       ^^^^^^^^^^ type-mismatch: One list must hold numbers
        func e(Neuron List ns) = lp(least, 1, ns);
        //                          ^^^^^ unknown-name: `minimize` or `maximize`
        //                                    ^^ type-mismatch: a `Ct List`
    """)


def test_built_ins_check_the_functions_that_they_are_given():
    check("""
        func g(Neuron n, Float c) = c * n;
        func a(SymExp s) = s.map(g);
        //                       ^ type-mismatch: `(Noise, Float)`, but `g` takes `(Neuron,
        func b(Neuron List ns) = argmax(ns, 1);
        //                                  ^ type-mismatch: must give a `Bool`
        func c(Neuron List ns) = ns[l].map_list(sqrt);
        //                                      ^^^^ type-mismatch: Define a function that calls
        func d(PolyExp e) = e.traverse(backward, g, 1, g){e};
        //                                       ^ type-mismatch: A priority must give a `Float`
        //                                          ^ type-mismatch: A stop must give a `Bool`
        //                                                ^ type-mismatch: An invariant must be
        func f(PolyExp e) = e.traverse(backward, 1, true, g);
        //                    ^^^^^^^^ syntax: needs an invariant
    """)


def test_a_rule_gives_one_fitting_value_for_each_field():
    check("""
        transformer t {
            Relu -> prev[l] > 0 ? (0, 0, 0) : (prev, 0, 0, prev);
            //                    ^^^^^^^^^ value-count: gives 3 values, the shape has 4 fields
            //                                 ^^^^ type-mismatch: The field `l` must be a `Float`
            //                                             ^^^^ type-mismatch: must be a `SymExp`
        }
    """)


def test_arity_settles_a_conditional_at_the_start_of_a_result():
    values = rule("(true ? 1 : 2, 3, 4, 5)")
    assert [type(item) for item in values.items] == [p.Conditional, p.Number, p.Number, p.Number]
    bare = rule("true ? 1, 1, 1, 1 : false ? 2, 2, 2, 2 : 3, 3, 3, 3")
    assert meaning(bare) == meaning(rule("true ? (1,1,1,1) : (false ? (2,2,2,2) : (3,3,3,3))"))
    assert isinstance(bare.otherwise, p.Branch)


def test_a_lone_prev_is_a_list_of_one():
    items = rule("(sum(prev[u] - prev[l]), len(prev), prev.dot(prev[l]), sum(prev[Z]))").items
    for item in items:
        assert [len(argument.items) for argument in item.arguments] in ([1], [1, 1])


def traversal(priority, stop):
    return body(f"e.traverse(backward, {priority}, {stop}, same){{e <= n}}")


def test_inline_n_is_the_visited_neuron_and_other_names_are_captured():
    stop = traversal("1", "n[layer] < i").stop
    assert [parameter.name for parameter in stop.function.parameters] == ["i", "n"]
    assert ([each.name for each in stop.fixed], stop.arity) == (["i"], 1)


def test_n_keeps_its_enclosing_meaning_in_a_partial_application():
    stop = traversal("1", "deeper(n[layer])").stop
    assert (stop.function.name, stop.arity, stop.fixed[0].target.name) == ("deeper", 2, "n")
    assert traversal("1", "deeper(i, n, 0)").stop.function.name == ""


@pytest.mark.parametrize("stop", ["true", "(false)", "never", "never(n)"])
def test_a_constant_stop_never_stops(stop):
    assert traversal("1", stop).stop is None


def test_the_invariant_names_the_running_expression():
    named = body("n.traverse(backward, 1, true, same){n <= x}")
    assert (named.variable, str(named.invariant.left.type)) == ("n", "PolyExp")
    assert body("(e + 1).traverse(backward, 1, true, same){e <= x}").variable is None


def test_a_flow_takes_functions_of_one_neuron():
    check("""
        func two(Neuron n, Float c) = c;
        transformer t { Relu -> (0, 0, 0, 0); }
        flow(forward, two, true, t);
        //            ^^^ type-mismatch: takes `(Neuron)`
        flow(backward, n[layer], true, t);
        //   ^^^^^^^^ idle-flow: no `rev_` rule
          flow(forward, t);
        //^^^^ argument-count
    """)
