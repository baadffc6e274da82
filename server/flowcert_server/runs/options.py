"""What each kind of run comment takes. Its options are read from the command of the same name."""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_origin

from flowcert.defaults import OUTPUTS
from flowcert_language.library import bundled_names

MODELS = (".onnx", ".onnx.gz")
PROPERTIES = (".vnnlib", ".vnnlib.gz")
TABLES = (".csv", ".tsv", ".npy", ".npz", ".txt", ".csv.gz")
CERTIFIERS = (".cf",)
# The certifier is the comment's own file, and the panel is the output, with every layer.
LEFT_OUT = ("certifier", "json", "layers")


class Kind(Enum):
    CERTIFY = "certify"
    PRECONDITION = "precondition"
    COMPARE = "compare"
    BOUNDS = "bounds"
    RADIUS = "radius"


class Value(Enum):
    FLAG = "nothing"
    TEXT = "text"
    POSITIVE = "a positive number, such as 0.5"
    COUNT = "a whole number, such as 20"
    SETTING = "a constant and its value, such as k=0.3"
    FILE = "a file"
    FILE_OR_FOLDER = "a file or a folder"
    FILE_OR_TEXT = "a file if it ends as one"
    OUTPUT = "a file to write"


@dataclass(frozen=True)
class Option:
    name: str
    value: Value
    meaning: str
    suffixes: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    repeats: bool = False

    def names_file(self, value: str) -> bool:
        """Whether the value is a file that the run reads."""
        if self.value is Value.FILE_OR_TEXT:
            return value.lower().endswith(self.suffixes)
        return bool(self.suffixes)


OPERANDS = {
    "model": Option("model", Value.FILE, "The model", MODELS),
    "property": Option("property", Value.FILE, "The property", PROPERTIES),
    "baseline": Option(
        "baseline", Value.FILE_OR_TEXT, "Another certifier", CERTIFIERS, bundled_names(), True
    ),
}
USAGE = {
    Kind.CERTIFY: "// certify: MODEL PROPERTY",
    Kind.PRECONDITION: '// precondition: MODEL input=1,2 post="Y_0 > 0"',
    Kind.COMPARE: "// compare: BASELINE MODEL PROPERTY",
    Kind.BOUNDS: "// bounds: MODEL PROPERTY",
    Kind.RADIUS: "// radius: MODEL data=FILE",
}
# What a run must name, and the options that stand in for each.
REQUIRED: dict[Kind, dict[str, tuple[str, ...]]] = {
    Kind.CERTIFY: {
        "model": ("instances",),
        "property": ("instances", "data", "domain", "where"),
    },
    Kind.PRECONDITION: {"model": (), "input": ("cover",)},
    Kind.COMPARE: {"baseline": (), "model": ("instances",), "property": ("instances",)},
    Kind.BOUNDS: {"model": (), "property": ("domain", "where")},
    Kind.RADIUS: {"model": (), "data": ()},
}
# The options that choose another job than the one that has the comment's name.
OTHER_JOBS = {
    Kind.CERTIFY: {"instances": "certify_instances", "data": "certify_data"},
    Kind.PRECONDITION: {"cover": "cover", "widen": "widen", "verify": "verify_path"},
    Kind.COMPARE: {"instances": "compare_instances"},
}


@cache
def options_of(kind: Kind) -> Mapping[str, Option]:
    return {each.name: each for each in _declared(kind) if each.name not in LEFT_OUT}


def _declared(kind: Kind) -> Iterator[Option]:
    from typer.models import OptionInfo

    from flowcert_cli.arguments import ReportOption

    command = import_module(f"flowcert_cli.commands.{kind.value}").command
    for keyword, whole in (inspect.get_annotations(command) | {"report": ReportOption}).items():
        annotation, declared = get_args(whole) or (None, None)
        if isinstance(declared, OptionInfo):
            # In an annotation, typer keeps an option's spelling where a default would be.
            spelt = declared.default if isinstance(declared.default, str) else keyword
            name = spelt.removeprefix("--").replace("_", "-")
            yield _option(name, annotation, declared.metavar or "", declared.help or "")


def _option(name: str, annotation: Any, metavar: str, meaning: str) -> Option:
    type_ = annotation if isinstance(annotation, type) else get_args(annotation)[0]
    repeats = get_origin(type_) is list
    value = _value(name, get_args(type_)[0] if repeats else type_, metavar)
    is_read = value in (Value.FILE_OR_FOLDER, Value.FILE_OR_TEXT)
    choices = metavar.split("|") if re.fullmatch(r"[a-z0-9]+(\|[a-z0-9]+)+", metavar) else ()
    return Option(name, value, meaning, _suffixes(metavar) * is_read, tuple(choices), repeats)


def _value(name: str, type_: type, metavar: str) -> Value:
    if type_ is bool or metavar == "CERTIFIER":
        return Value.FLAG
    if name.replace("-", "_") in (*OUTPUTS, "report"):
        return Value.OUTPUT
    if name == "set":
        return Value.SETTING
    if type_ is str:
        return Value.FILE_OR_TEXT if "FILE" in metavar.split("|") else Value.TEXT
    return {float: Value.POSITIVE, int: Value.COUNT, Path: Value.FILE_OR_FOLDER}[type_]


def _suffixes(metavar: str) -> tuple[str, ...]:
    if metavar == "MODEL" or metavar.endswith(MODELS):
        return MODELS
    return PROPERTIES if metavar == "PROPERTY" else TABLES
