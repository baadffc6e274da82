"""The docs' commands and code, run in the folder that `flowcert init` writes."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from flowcert_engine.example import write_example

ROOT = Path(__file__).parent.parent
PAGES = [
    *sorted(ROOT.glob("*.md")),
    ROOT / "examples" / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]


def blocks(page, *kinds):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(kind, text) for kind, text in found if kind in kinds]


def pages(wanted):
    return [pytest.param(page, id=str(page.relative_to(ROOT))) for page in PAGES if wanted(page)]


def outline(line):
    """A line without what varies between runs: its numbers, times and spacing."""
    return " ".join(re.sub(r"cached|-?\d[\d.,]*(e[-+]?\d+)?( s\b)?", "#", line).split())


def run_session(session, flowcert, folder):
    """A command ends with status 0, unless a comment such as `# status 1` follows it."""
    for step in re.split(r"^\$ ", session.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        assert program == "flowcert"
        done = flowcert(*arguments, cwd=folder)
        status = int(stated[1]) if (stated := re.search(r"# status (\d)$", command)) else 0
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        printed = set(map(outline, (done.stdout + done.stderr).splitlines()))
        missing = [line for line in shown if outline(line) not in {*printed, "", "..."}]
        assert not missing, f"{command}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", pages(lambda page: blocks(page, "console", "python")))
def test_commands_and_code_do_what_the_page_shows(page, flowcert, tmp_path):
    write_example(tmp_path)
    for kind, text in blocks(page, "console", "python"):
        if kind == "console":
            run_session(text, flowcert, tmp_path)
        else:
            subprocess.run([sys.executable, "-c", text], cwd=tmp_path, check=True, timeout=300)


def test_the_tutorial_quotes_the_example():
    certifiers = "".join(path.read_text() for path in ROOT.glob("examples/*.cf"))
    quotes = blocks(ROOT / "docs" / "tutorial.md", "cf")
    assert quotes
    assert [text for _, text in quotes if text not in certifiers] == []


@pytest.mark.parametrize("page", pages(lambda page: True))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
