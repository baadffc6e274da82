"""The names that the language provides, for the checker, the editor and the docs."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from flowcert_language.types import ListType, Scalar, Type


@dataclass(frozen=True)
class Builtin:
    """A function or, with a `receiver`, a method. A program may redefine one not `reserved`."""

    name: str
    parameters: tuple[str, ...]
    meaning: str
    receiver: str = ""
    reserved: bool = True

    @property
    def signature(self) -> str:
        call = f"{self.name}({', '.join(self.parameters)})"
        invariant = "{invariant}" if self.name == "traverse" else ""
        return f"{self.receiver}.{call}{invariant}" if self.receiver else call


@dataclass(frozen=True)
class Metadata:
    """What the network says about a neuron. With an `operator`, only that rule's `curr` has it."""

    name: str
    type: Type
    meaning: str
    operator: str | None = None
    reserved: bool = True


_BUILTINS = (
    Builtin("sum", ("xs",), "The sum of a list, and 0 for an empty one."),
    Builtin("avg", ("xs",), "The mean of a list, and 0 for an empty one."),
    Builtin("len", ("xs",), "The length of a list."),
    Builtin("min", ("a", "b"), "The least of two or more numbers, or of one list of numbers."),
    Builtin("max", ("a", "b"), "The greatest of two or more numbers, or of one list of numbers."),
    Builtin(
        "argmax",
        ("xs", "f"),
        "The list of those `x` in `xs` with `f(x, y)` for the `y` at every other position.",
    ),
    Builtin(
        "argmin",
        ("xs", "f"),
        "The list of those `x` in `xs` with `f(y, x)` for the `y` at every other position.",
    ),
    Builtin(
        "sort",
        ("xs", "key"),
        "The items of `xs` by rising `key(x)`. Ties keep their order.",
        reserved=False,
    ),
    Builtin(
        "best", ("xs", "key"), "The first `x` in `xs` with the greatest `key(x)`.", reserved=False
    ),
    Builtin(
        "iterate",
        ("n", "start", "f"),
        "`f` applied `n` times to `start`, which is a number or a tuple of numbers. The prover "
        "knows nothing of the result.",
        reserved=False,
    ),
    Builtin(
        "lp",
        ("sense", "objective", "constraints"),
        "The optimum of a `PolyExp` under a list of `Ct`; `sense` is `minimize` or `maximize`.",
    ),
    Builtin("sigma", ("x",), "The logistic function, `1 / (1 + exp(-x))`."),
    Builtin("tanh", ("x",), "The hyperbolic tangent.", reserved=False),
    Builtin("exp", ("x",), "The exponential function.", reserved=False),
    Builtin("sqrt", ("x",), "The square root of a number that is not negative.", reserved=False),
    Builtin("abs", ("x",), "The absolute value of a number.", reserved=False),
    Builtin("log", ("x",), "The natural logarithm of a positive number.", reserved=False),
    Builtin("erf", ("x",), "The error function, which rises from -1 to 1.", reserved=False),
    Builtin("sin", ("x",), "The sine of an angle in radians.", reserved=False),
    Builtin("cos", ("x",), "The cosine of an angle in radians.", reserved=False),
    Builtin(
        "free",
        ("lo", "hi", "start"),
        "Any number from `lo` to `hi`. The proof covers them all, and the engine optimises it "
        "from `start`.",
        reserved=False,
    ),
    Builtin(
        "lowest",
        ("k", "l", "u"),
        "In an `Elementwise` rule, the infimum of `f(x) - k * x` for `x` from `l` to `u`.",
        reserved=False,
    ),
    Builtin(
        "highest",
        ("k", "l", "u"),
        "In an `Elementwise` rule, the supremum of `f(x) - k * x` for `x` from `l` to `u`.",
        reserved=False,
    ),
    Builtin(
        "map",
        ("f",),
        "The constant of a `PolyExp` or `SymExp`, plus `f(variable, coefficient)` for each of its "
        "merged, non-zero terms.",
        receiver="e",
    ),
    Builtin(
        "traverse",
        ("direction", "priority", "stop", "replace"),
        "Swaps terms `c * n` of a `PolyExp` for `replace(n, c)`, smallest priority first, until "
        "`stop` holds for all that are left. Each step must keep the invariant.",
        receiver="e",
    ),
    Builtin("map_list", ("f",), "The list of `f(x)` for each `x` in `xs`.", receiver="xs"),
    Builtin(
        "dot",
        ("ys",),
        "The sum of the pairwise products, up to the shorter length. One list holds numbers.",
        receiver="xs",
    ),
    Builtin("concat", ("ys",), "The elements of `xs`, then those of `ys`.", receiver="xs"),
)

EXTREMES = ("lowest", "highest")

FLOW = Builtin(
    "flow",
    ("direction", "priority", "stop", "transformer"),
    "Runs a transformer's rules over the network, `forward` or `backward`, until `stop` holds.",
)

_METADATA = (
    Metadata("weight", ListType(Scalar.FLOAT), "The weight of each neuron of `prev`.", "Affine"),
    Metadata("bias", Scalar.FLOAT, "The constant that the neuron adds.", "Affine"),
    Metadata("slope", Scalar.FLOAT, "The slope left of zero.", "LeakyRelu", reserved=False),
    Metadata(
        "equations", ListType(Scalar.POLY), "Expressions that equal the neuron.", "rev_Affine"
    ),
    Metadata("layer", Scalar.INT, "The number of the neuron's layer; the input is 0."),
    Metadata("last_layer", Scalar.INT, "1 in the network's last layer, and 0 elsewhere."),
    Metadata(
        "curved",
        Scalar.INT,
        "1 if a curve, a product, a maximum or a kink away from 0 reads the neuron, and else 0.",
        reserved=False,
    ),
)
# The metadata that are 0 or 1.
FLAGS = ("last_layer", "curved")

FUNCTIONS: Mapping[str, Builtin] = MappingProxyType(
    {each.name: each for each in _BUILTINS if not each.receiver}
)
METHODS: Mapping[str, Builtin] = MappingProxyType(
    {each.name: each for each in _BUILTINS if each.receiver}
)
METADATA: Mapping[str, Metadata] = MappingProxyType({each.name: each for each in _METADATA})

WORDS: Mapping[str, str] = MappingProxyType(
    {
        "true": "The `Bool` that holds.",
        "false": "The `Bool` that does not hold.",
        "eps": "A new noise symbol in [-1, 1] at each evaluation. Times a neuron, a free slope.",
        "curr": "The neuron that the shape describes, or whose fields a rule gives.",
        "prev": "The operator's input or inputs. In a backward rule, its output.",
        "prev_0": "The operator's first input. In a backward rule, its output.",
        "prev_1": "The operator's second input. In a backward rule, its other input.",
        "curr_list": "The other neurons of `curr`'s window, in `rev_Maxpool`.",
        "forward": "The direction from the inputs to the outputs.",
        "backward": "The direction from the outputs to the inputs.",
        "minimize": "Asks `lp` for the least value.",
        "maximize": "Asks `lp` for the greatest value.",
    }
)

TYPE_MEANINGS: Mapping[Scalar, str] = MappingProxyType(
    {
        Scalar.INT: "A whole number.",
        Scalar.FLOAT: "A real number.",
        Scalar.BOOL: "`true` or `false`, known when the certifier runs.",
        Scalar.NEURON: "A neuron, with its fields and metadata. In arithmetic, its unknown value.",
        Scalar.NOISE: "A symbol that ranges over [-1, 1].",
        Scalar.POLY: "A constant plus coefficients times neurons.",
        Scalar.SYM: "A constant plus coefficients times noise symbols. Also written `ZonoExp`.",
        Scalar.CT: "A constraint on the values of neurons.",
    }
)
