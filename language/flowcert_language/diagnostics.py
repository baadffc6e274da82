"""What Flowcert can say about a certifier. Each kind of message has one stable code."""

from dataclasses import dataclass
from enum import Enum

from flowcert_language.source import Span


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Code(Enum):
    """The value is the code that users see; `meaning` is its row in docs/diagnostics.md."""

    _value_: str
    meaning: str

    def __new__(cls, code: str, meaning: str) -> "Code":
        member = object.__new__(cls)
        member._value_ = code
        member.meaning = meaning
        return member

    SYNTAX = "syntax", "The text does not follow the grammar."
    UNCLOSED_BRACKET = "unclosed-bracket", "A bracket is opened and never closed."
    BAD_CHARACTER = "bad-character", "A character or a sign is not part of the language."
    LIMIT = "limit", "The program is past a limit of size, nesting or magnitude."

    UNKNOWN_NAME = "unknown-name", "A name is not defined at the place where it is used."
    UNKNOWN_FIELD = "unknown-field", "A name in brackets is neither a field nor metadata."
    UNKNOWN_TYPE = "unknown-type", "A declaration names a type that does not exist."
    UNKNOWN_OPERATOR = "unknown-operator", "A rule names an operator that does not exist."
    DUPLICATE_NAME = "duplicate-name", "A name is defined twice."
    DUPLICATE_RULE = "duplicate-rule", "A transformer has two rules for one operator."
    RESERVED_NAME = "reserved-name", "A definition takes a name that the language keeps."
    IMPORT = "import", "An imported file cannot be read, or imports the file that imports it."
    HIDDEN_NAME = "hidden-name", "A definition hides an imported function."
    SHAPE = "shape", "The shape is missing, repeated or not first, or holds what it cannot."

    TYPE_MISMATCH = "type-mismatch", "A value has a type that does not fit its place."
    ARGUMENT_COUNT = "argument-count", "A function gets too few or too many arguments."
    VALUE_COUNT = "value-count", "A rule or a `let` does not get one value for each field or name."
    MISPLACED_IN = "misplaced-in", "`In` is not a conjunct of the shape, or repeats a field."
    MISPLACED_FREE = "misplaced-free", "`free` is in a built-in's function, or outside a rule."
    MISPLACED_EXTREME = "misplaced-extreme", "`lowest` or `highest` is where it has no `f`."
    UNSET_FIELD = "unset-field", "A rule of the first forward flow reads a field of `curr`."
    MISSING_METADATA = "missing-metadata", "A rule reads metadata that the neuron does not have."
    STORED_SYMBOL = "stored-symbol", "A noise symbol from a field enters a `PolyExp`."
    IDLE_FLOW = "idle-flow", "A flow's transformer has no rule for the flow's direction."

    UNMEETABLE_SHAPE = "unmeetable-shape", "Input neurons cannot meet the shape condition."
    REFUTED = "refuted", "A counterexample shows that a rule is unsound."
    BOUNDED = "bounded", "A rule has no counterexample up to some fan-in, and no general proof."
    UNKNOWN = "unknown", "A rule was neither proved nor refuted."

    SLOW_PATH = (
        "slow-path",
        "An expression keeps the engine from running a rule by matrix products.",
    )
    RELAXED = "relaxed", "A constraint reaches an `lp` that can keep only part of it."
    NO_PLAN = "no-plan", "A shape has `PolyExp` fields, but not one on each side of the neuron."

    RUN_COMMENT = "run-comment", "A run comment, such as `// certify:`, cannot be run."
    UPSTREAM_REFUSES = "upstream-refuses", "The authors' tool would not accept this text."
    UPSTREAM_DIFFERS = "upstream-differs", "The authors' tool would give this text another meaning."


@dataclass(frozen=True)
class Fix:
    """An edit that would mend a diagnostic: `text` in place of `span`."""

    title: str
    span: Span
    text: str


@dataclass(frozen=True)
class Note:
    """Another place that explains a diagnostic."""

    message: str
    span: Span


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    code: Code
    message: str
    span: Span
    notes: tuple[Note, ...] = ()
    fixes: tuple[Fix, ...] = ()


def error(
    code: Code, message: str, span: Span, notes: tuple[Note, ...] = (), fixes: tuple[Fix, ...] = ()
) -> Diagnostic:
    return Diagnostic(Severity.ERROR, code, message, span, notes, fixes)


def replacement(span: Span, text: str) -> Fix:
    return Fix(f"Change to `{text}`", span, text)
