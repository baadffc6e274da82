import os
import re

import pytest
from typer.testing import CliRunner

from flowcert_cli.app import COMMANDS, build_app


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_is_whole_and_plain_at_80_columns(command):
    done = CliRunner().invoke(build_app(), [*command.split(), "--help"], terminal_width=80)
    assert done.exit_code == 0
    assert max(map(len, done.output.splitlines())) <= 80
    assert not re.search(r"[{}]|<\w+.*>|None|[a-z]\.\.\.$", done.output, re.MULTILINE)


def test_help_loads_no_job(flowcert):
    imported = flowcert("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "flowcert_cli.app" in imported
    assert not re.search(r"numpy|lark|z3|flowcert\.calls|flowcert_language\.workers", imported)
