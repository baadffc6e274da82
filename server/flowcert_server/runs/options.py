"""What each kind of run comment takes. An option is the command line's of the same name."""

from dataclasses import dataclass
from enum import Enum

MODELS = (".onnx", ".onnx.gz")
PROPERTIES = (".vnnlib", ".vnnlib.gz")
TABLES = (".csv", ".tsv", ".npy", ".npz", ".txt", ".csv.gz")
CERTIFIERS = (".cf",)


class Kind(Enum):
    CERTIFY = "certify"
    PRECONDITION = "precondition"
    COMPARE = "compare"


class Value(Enum):
    FLAG = "nothing"
    TEXT = "text"
    POSITIVE = "a positive number, such as 0.5"
    COUNT = "a whole number, such as 20"
    SETTING = "a constant and its value, such as k=0.3"
    FILE = "a file"
    FILE_OR_FOLDER = "a file or a folder"
    FILE_OR_TEXT = "a file if it ends as one"


@dataclass(frozen=True)
class Option:
    name: str
    value: Value
    meaning: str
    suffixes: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    repeats: bool = False

    def names_file(self, value: str) -> bool:
        if self.value is Value.FILE_OR_TEXT:
            return value.lower().endswith(self.suffixes)
        return bool(self.suffixes)


def _by_name(*options: Option) -> dict[str, Option]:
    return {each.name: each for each in options}


OPERANDS = _by_name(
    Option("model", Value.FILE, "The model", MODELS),
    Option("property", Value.FILE, "The property", PROPERTIES),
    Option("baseline", Value.FILE_OR_TEXT, "Another certifier", CERTIFIERS, repeats=True),
)
_TIMEOUT = Option("timeout", Value.POSITIVE, "The time limit in seconds")
_POST = Option("post", Value.TEXT, 'What must hold of the outputs, as in "Y_0 < 300"', repeats=True)

OPTIONS = {
    Kind.CERTIFY: _by_name(_TIMEOUT),
    Kind.PRECONDITION: _by_name(
        Option("input", Value.FILE_OR_TEXT, "The test input, as numbers or a file", TABLES),
        _POST,
        Option("within", Value.FILE, "Consider only the inputs of this property", PROPERTIES),
        Option("epsilon", Value.POSITIVE, "Consider only inputs this near to the test input"),
    ),
    Kind.COMPARE: _by_name(),
}
USAGE = {
    Kind.CERTIFY: "// certify: MODEL PROPERTY",
    Kind.PRECONDITION: '// precondition: MODEL input=1,2 post="Y_0 > 0"',
    Kind.COMPARE: "// compare: BASELINE MODEL PROPERTY",
}
# What a run must name, and the options that stand in for each.
REQUIRED: dict[Kind, dict[str, tuple[str, ...]]] = {
    Kind.CERTIFY: {
        "model": ("instances",),
        "property": ("instances", "data", "domain", "where"),
    },
    Kind.PRECONDITION: {"model": (), "input": ("cover",)},
    Kind.COMPARE: {"baseline": (), "model": ("instances",), "property": ("instances",)},
}
