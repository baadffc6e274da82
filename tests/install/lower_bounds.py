"""Prints pip constraints that hold each library that users install at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
optional = [each for name in extras.keys() - {"test", "dev"} for each in extras[name]]
for requirement in project["dependencies"] + optional:
    if not (found := re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)):
        raise SystemExit(f"{requirement} has no lower bound")
    print(f"{found[1]}=={found[2]}")
