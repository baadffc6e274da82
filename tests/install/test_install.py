"""Flowcert as a stranger gets it: installed from wheels, far from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from flowcert_cli.app import COMMANDS
from tests.install.tour import TOUR, take_tour
from tests.server.editor import Editor, File

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, tmp_path_factory):
    """The `bin` folder of a fresh environment."""
    home = tmp_path_factory.mktemp("home") / "Zoé's tools"
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", home, ROOT, check=True)
        (source,) = home.glob("*.whl")
    run(sys.executable, "-m", "venv", home / "env", check=True)
    pip = (home / "env" / "bin" / "python", "-m", "pip")
    done = run(*pip, "install", "--only-binary", ":all:", "--no-compile", source, cwd=home)
    assert done.returncode == 0, done.stderr
    return home / "env" / "bin"


@pytest.fixture
def folder(programs, tmp_path, monkeypatch):
    example = tmp_path / "première preuve"
    monkeypatch.setenv("FLOWCERT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    run(programs / "flowcert", "init", example, check=True)
    return example


def test_every_command_works_on_the_example(programs, folder):
    assert {line.split()[0] for line, _, _ in TOUR} == set(COMMANDS)
    take_tour(lambda *words: run(programs / "flowcert", *words, cwd=folder))


def test_the_server_refutes_the_broken_certifier(programs, folder, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    editor = Editor()
    try:
        file = File(editor, folder / "broken.cf", (folder / "broken.cf").read_text())
        assert [each.code for each in editor.until(file.diagnostics)] == ["refuted"]
    finally:
        editor.close()


def test_a_damaged_or_unwritable_cache_changes_no_verdict(programs, folder):
    def verdicts():
        done = run(programs / "flowcert", "check", "broken.cf", "--json", cwd=folder)
        return [rule["verdict"] for rule in json.loads(done.stdout)["files"][0]["rules"]]

    cache = Path(os.environ["FLOWCERT_CACHE"])
    assert verdicts() == ["proved", "refuted"]
    entries = [path for path in cache.rglob("*") if path.is_file()]
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes().replace(b"refuted", b"proved")[:-1])
    assert verdicts() == ["proved", "refuted"]
    # Nobody, not even root, can make a folder where a file is.
    cache.rename(cache.with_name("old"))
    cache.write_text("")
    assert verdicts() == ["proved", "refuted"]


def test_a_script_without_a_main_guard_runs_once_under_spawn(programs, folder):
    (folder / "script.py").write_text(
        "import multiprocessing, flowcert\n"
        "multiprocessing.set_start_method('spawn')\n"
        "print(flowcert.certify('deeppoly', 'nets/digits.onnx', 'specs/seven.vnnlib').verdict)\n"
    )
    assert run(programs / "python", "script.py", cwd=folder).stdout == "Verdict.HOLDS\n"
