"""Imports, `extends`, constants, `let` and tuples, from the checker to the engine."""

import re
from fractions import Fraction

import pytest

from flowcert_engine.certifier import load_certifier
from flowcert_language.builtins import FUNCTIONS, METADATA
from flowcert_language.checker.analysis import analyze, analyze_file, load_program
from flowcert_language.errors import InputError
from flowcert_language.soundness.keys import rule_key
from flowcert_language.soundness.prove import prove_rule
from flowcert_language.soundness.verdicts import Verdict
from flowcert_language.syntax.formatter import format_text
from flowcert_language.syntax.tokens import SOFT_KEYWORDS
from flowcert_language.upstream.differences import upstream_differences
from flowcert_language.walk import reachable
from tests.engine.networks import dense_network
from tests.engine.runtime.oracle import assert_equals_interpreter, boxes, roughened
from tests.language.checker.marked import SHAPE, check

BASE = """\
def Shape as (Float l, Float u) {[curr[l] <= curr, curr <= curr[u]]};
const slack = 0;
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func most(Neuron n, Float c) = c >= 0 ? c * n[u] : c * n[l];
func ends(PolyExp e) = (e.map(least), e.map(most));
func ramp(Float x) = max(x, 0);
transformer base {
    Affine -> ends(prev.dot(curr[weight]) + curr[bias]);
    Relu -> (ramp(prev[l]), ramp(prev[u]) + slack);
}
flow(forward, n[layer], false, base);
"""
MINE = """\
import "parts/base.cf";
transformer mine extends base { Abs -> (0, max(prev[u], -prev[l])); }
flow(forward, n[layer], false, mine);
"""
NETWORK = roughened(dense_network(2, (3, 4, 3, 2)))


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    write("parts/base.cf", BASE)
    return write


def place(source, span):
    return source.file(span.start).path.name, source.position(span.start)[0], source.excerpt(span)


def verdicts(program):
    return {rule.operator.name: prove_rule(program, rule, 30) for rule in program.rules}


def test_a_transformer_inherits_rules_and_no_flow(write):
    program = analyze_file(write("mine.cf", MINE)).program
    assert [(r.transformer, r.operator.name) for r in program.rules] == [
        ("mine", name) for name in ("Abs", "Affine", "Relu")
    ]
    assert len(program.flows) == 1
    assert {each.verdict for each in verdicts(program).values()} == {Verdict.PROVED}


def test_an_imported_transformer_that_runs_is_proved_too(write):
    text = 'import "parts/base.cf"; flow(forward, 0, false, base);'
    program = analyze_file(write("mine.cf", text)).program
    assert program.rules == program.flows[0].transformer.rules


def test_blame_points_into_the_imported_file(write):
    write("parts/base.cf", BASE.replace("? c * n[l] : c * n[u]", "? c * n[l] : n[l] * c"))
    program = analyze_file(write("mine.cf", MINE)).program
    found = verdicts(program)["Affine"].counterexample
    assert place(program.source, found.span) == ("base.cf", 3, "n[l] * c")


@pytest.mark.parametrize(
    ("other", "text", "where", "words"),
    [
        ("", 'import "gone.cf"; func f() = unknown;', ("mine.cf", 1, '"gone.cf"'), "Cannot read"),
        ("", "import deepoly;", ("mine.cf", 1, "deepoly"), "Did you mean `deeppoly`"),
        ('import "mine.cf";', 'import "b.cf";', ("b.cf", 1, '"mine.cf"'), "mine.cf imports b.cf"),
        (
            "",
            'import deepz;\nimport "parts/base.cf";',
            ("mine.cf", 2, 'import "parts/base.cf";'),
            "one shape",
        ),
        (
            "func ramp() = 1;",
            'import "parts/base.cf";\nimport "b.cf";',
            ("mine.cf", 2, 'import "b.cf";'),
            "`ramp`",
        ),
        ("\nfunc f() = 1 + y;", 'import "b.cf";', ("b.cf", 2, "y"), "not defined"),
        ("", 'import "parts/base.cf";\nconst slack = 1;', ("mine.cf", 2, "slack"), "already"),
    ],
)
def test_a_fault_gets_one_located_error(write, other, text, where, words):
    write("b.cf", other)
    analysis = analyze_file(write("mine.cf", text))
    (error,) = analysis.diagnostics
    assert place(analysis.source, error.span) == where
    assert words in error.message
    assert analysis.program is None


def test_a_file_that_comes_two_ways_counts_once(write):
    write("b.cf", 'import "parts/../parts/base.cf"; func f(Float x) = ramp(x);')
    analysis = analyze_file(write("mine.cf", 'import "b.cf";\n' + MINE))
    assert (analysis.diagnostics, len(analysis.source.imports)) == ((), 2)


def test_a_hidden_function_stays_in_the_imported_rules(write):
    analysis = analyze_file(write("mine.cf", MINE.replace(";\n", ";func ramp(Float x) = 9;", 1)))
    assert [each.code.value for each in analysis.diagnostics] == ["hidden-name"]
    assert verdicts(analysis.program)["Relu"].verdict is Verdict.PROVED


def test_an_inherited_rule_cannot_read_what_its_new_flow_has_not_set():
    analysis = analyze("import twoway; transformer t extends again {} flow(forward, 0, false, t);")
    assert {each.code.value for each in analysis.diagnostics} == {"unset-field"}


def test_functions_at_one_offset_of_two_files_are_not_taken_for_one(write):
    write("a.cf", "func f(Float x) = x + 0 * x;")
    write("b.cf", "func g(Float x) = x + 0 * x;")
    rule = "lp(minimize, f(1) * prev, [prev >= 0]) - lp(minimize, {}(1) * prev, [prev >= 0]), 0"
    for name, verdict in (("f", True), ("g", False)):
        text = 'import "a.cf"; import "b.cf"; def Shape as (Float d, Float e) {curr[d] == 0};'
        path = write("mine.cf", f"{text} transformer t {{ Relu -> {rule.format(name)}; }}")
        assert (verdicts(analyze_file(path).program)["Relu"].verdict is Verdict.PROVED) == verdict


def test_an_edit_to_an_import_makes_stale_what_uses_it(write):
    def keys():
        certifier = load_certifier(path)
        program = certifier.program
        return [certifier.digest, *(rule_key(program, rule) for rule in program.rules)]

    path = write("mine.cf", MINE)
    before = keys()
    write("parts/base.cf", f"// A remark.\n{BASE}func unused() = 1;")
    assert keys() == before
    write("parts/base.cf", BASE.replace("max(x, 0)", "max(x, 1)"))
    assert [a == b for a, b in zip(keys(), before, strict=True)] == [False, True, True, False]


def test_an_operator_with_no_rule_counts_towards_stored_results(write):
    text = "import interval; const k = 1; operator Own(x) = k * x * x;"
    path = write("mine.cf", f"{text} flow(forward, n[layer], false, interval);")
    assert load_certifier(path).digest != load_certifier(path, {"k": 5}).digest


def test_rules_are_proved_and_compiled_with_the_constants_that_are_set(write):
    path = write("mine.cf", MINE)
    for slack, verdict in ((0.1, Verdict.PROVED), ("-1/3", Verdict.REFUTED)):
        program = load_certifier(path, {"slack": slack}).program
        assert verdicts(program)["Relu"].verdict is verdict
        assert program.functions[0].body.value == Fraction(str(slack))


@pytest.mark.parametrize(
    ("constants", "words"),
    [({"slak": 1}, "It has `slack`"), ({"slack": True}, "a number"), ({"slack": "nan"}, "0.3")],
)
def test_a_bad_setting_is_refused(write, constants, words):
    with pytest.raises(InputError, match=words):
        analyze_file(write("mine.cf", MINE), constants)


RULES = [
    "let (a, b) = ends(prev) in ramp(a), ramp(b)",
    "let a = prev[l] in a >= 0 ? ends(prev) : (0, let a = prev[u] in ramp(a))",
    "let (a, b) = (prev[u] <= 0 ? (0, 0) : ends(prev)) in (ramp(a), ramp(b))",
    "(prev.map(let k = slack in k) * 0, let t = free(1, 2, 1.5) in t * ramp(prev[u]))",
]


@pytest.mark.parametrize("rule", RULES)
def test_bindings_mean_the_same_in_every_back_end(rule):
    text = BASE.replace("(ramp(prev[l]), ramp(prev[u]) + slack)", rule)
    assert verdicts(load_program(text))["Relu"].verdict is Verdict.PROVED
    assert_equals_interpreter(text, NETWORK, *boxes(5, 3))


def test_a_counterexample_blames_the_value_inside_a_tuple():
    rule = "let (a, b) = ends(prev) in a >= 0 ? (a, b) : (0, b - a - 1)"
    program = load_program(BASE.replace("(ramp(prev[l]), ramp(prev[u]) + slack)", rule))
    assert program.source.excerpt(verdicts(program)["Relu"].counterexample.span) == "b - a - 1"


def test_misused_bindings():
    check("""
        func two() = (1, 2.5);
        func a() = let (x, y, z) = two() in x;
        //                         ^^^^^ value-count: gives 2 values
        func b() = two() + 1;
        //         ^^^^^^^^^ type-mismatch
        func c() = (let x = 1 in x) + x;
        //                            ^ unknown-name
        func d() = max();
        //         ^^^ argument-count
        const k = eps;
        //        ^^^ type-mismatch: A constant is a number
        func swap(Neuron x, Neuron y) = (y, x);
        transformer t {
            Relu -> (two(), two(), 0);
            //      ^^^^^^^^^^^^^^^^^ value-count: gives 5 values
            Abs -> let (x, y) = swap(prev, curr) in (x[l], 0, 0, 0);
            //     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ unset-field
        }
    """)


def test_the_new_words_are_still_names():
    check("""
        func let(Float in, Float const) = in * const;
        func import(Float operator) = let operator operator;
        func operator(Float extends, Float in) = import in + let(extends, in) * import(in);
        func const(Float let) = import let;
        transformer extends { Relu -> operator(1, 2), const(1), 0, 0 }
        flow(forward, 0, false, extends)
    """)


NEW_WORDS = sorted(
    {name for name, each in (*FUNCTIONS.items(), *METADATA.items()) if not each.reserved}
    | set(SOFT_KEYWORDS)
    | {"Gelu", "Softplus", "Softsign", "Mish", "Elementwise"}
)
NAMED = """
def Shape as (Float FIELD, Float u) {[curr[FIELD] <= curr, curr <= curr[u]]};
func FUNCTION(Neuron PARAMETER, Float c) = c >= 0 ? c * PARAMETER[FIELD] : c * PARAMETER[u];
func other(Neuron x, Float PARAMETER) = -FUNCTION(x, -PARAMETER) + 0 * x.map(PARAMETER);
transformer TRANSFORMER { Neuron_add -> (FUNCTION(prev_0, 1) + prev_1.map(FUNCTION), 9); }
flow(forward, n[layer], false, TRANSFORMER);
"""


@pytest.mark.parametrize("role", ["FIELD", "FUNCTION", "PARAMETER", "TRANSFORMER"])
def test_every_new_word_can_name_anything(role):
    def outlined(word):
        program = load_program(NAMED.replace(role, word))
        nodes = reachable(*(f.body for f in program.functions), *program.rules[0].body.items)
        return [(type(each), each.type) for each in nodes]

    for word in NEW_WORDS:
        assert outlined(word) == outlined("plain"), word
        assert format_text(NAMED.replace(role, word)).count(word) >= NAMED.count(role)


def test_arguments_are_shared_when_sizes_are_counted():
    lets = "".join(f"let a{k} = x * x in " for k in range(30))
    step = "func step(Float t) = sigma(t) * t * t * t > 1 ? t + 1 : t;"
    check(f"{step} func f(Float x) = {lets} {'step(' * 8}a0{')' * 8};")


LAID_OUT = """\
import "a b.cf";
const k = -0.5;
operator Silu(x) = x * sigma(x);
func f() = let (a, b) = (k, -k) in -a;
func long(Float first_number, Float second_number) =
    let difference = first_number - second_number in
    let total = first_number + second_number in
    difference * total;
transformer mine extends base {
}
"""


def test_formatting():
    assert format_text(" ".join(LAID_OUT.replace(" = ", "=").split())) == LAID_OUT


def test_upstream_has_none_of_them():
    text = f"const k = 1; {SHAPE} func f() = let a = k in (a, a); transformer t {{}} "
    analysis = analyze(f"{text} transformer s extends t {{}}")
    found = " ".join(each.message for each in upstream_differences(analysis))
    for words in ("`const`", "`let`", "`extends`", "without parameters", "several values"):
        assert words in found


@pytest.mark.parametrize("use", ["iterate(1, 0, 0)", "sort([1], 0)", "best([1], 0)", "x[curved]"])
def test_upstream_has_no_new_built_in(use):
    found = upstream_differences(analyze(f"{SHAPE} func f(Neuron x) = {use};"))
    word = re.search(r"\w{2,}", use)[0]
    assert any(f"does not have `{word}`" in each.message for each in found)
