"""Flowcert on Windows wheels and a Windows Python, under Wine. `make test-windows` gets both."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import psutil
import pytest

from flowcert_engine.example import write_example
from tests.install.tour import take_tour
from tests.processes import is_alive
from tests.server.editor import Editor, File

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".tools" / "windows"
# pip reads platform markers for the host, so what only Windows needs is named here.
# typer loads pydantic, whose later builds call functions that Wine 8 lacks.
WINDOWS_ONLY = ["colorama", "pydantic==2.7.1"]


def on_windows(path):
    return PureWindowsPath("Z:", path)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The command that starts Python, with Flowcert installed."""
    home = tmp_path_factory.mktemp("wine")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", home, ROOT], check=True)
    wheels = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
    place = ["--no-compile", f"--target={home / 'packages'}"]
    subprocess.run(
        [*pip, "install", *wheels, *place, *home.glob("*.whl"), *WINDOWS_ONLY], check=True
    )
    settings = {
        "WINEPREFIX": home / "prefix",
        "WINEDEBUG": "-all",
        # Wine's own C library lacks functions that numpy calls. A crash must not open a debugger.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d",
        "WINEPATH": f"{on_windows(PYTHON)};{on_windows(PYTHON / 'Library' / 'bin')}",
        "PYTHONPATH": on_windows(home / "packages"),
        "PYTHONIOENCODING": "utf-8",
        "FLOWCERT_CACHE": on_windows(home / "cache"),
        "LC_ALL": "C.UTF-8",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, str(value))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        (home / "prefix").mkdir()
        # Started apart, Wine's services hold no command's pipes open, and start only once.
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(["wineserver", "--persistent"], check=True, **quiet)
        try:
            subprocess.run(["wine", "winecfg", "-v", "win10"], check=True, **quiet)
            yield ["wine", PYTHON / "python.exe"]
        finally:
            subprocess.run(["wineserver", "--kill"], check=False)


def run(*command, **options):
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=600, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def workers(module):
    """Wine's processes are not children of the one that starts them."""
    found = psutil.process_iter(["cmdline", "environ"])
    return [
        each
        for each in found
        if (each.info["environ"] or {}).get("WINEPREFIX") == os.environ["WINEPREFIX"]
        and "w.serve()" in (line := " ".join(each.info["cmdline"] or ()))
        and module in line
        and is_alive(each)
    ]


def test_every_command_works_on_the_example(python, tmp_path):
    (folder := tmp_path / "première preuve").mkdir()
    flowcert = [*python, "-c", "from flowcert_cli.app import main; main()"]
    take_tour(lambda *words: run(*flowcert, *words, cwd=folder))


INTERRUPTED = """
import signal, threading, time
from flowcert_language.workers import WorkerPool

def job(worker, _):
    worker.call(time.time)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    worker.call(time.sleep, 3600)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with WorkerPool(1) as pool:
        list(pool.map_unordered(job, [0]))
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_ends_the_wait_for_a_worker(python, tmp_path):
    (tmp_path / "script.py").write_text(INTERRUPTED)
    assert run(*python, "script.py", cwd=tmp_path).stdout.strip() == "interrupted"


def test_the_server_proves_runs_cancels_and_leaves_nothing(python, tmp_path):
    path = write_example(tmp_path / "mes cértifieurs")
    text = path.read_text().replace("\n", "\r\n")
    command = [*python, "-c", "from flowcert_server.main import main; main()", "--stdio"]
    with closing(Editor(options={"graphical": True}, command=command)) as editor:
        uri = path.as_uri().replace("file://", "file:///z%3A")  # As VS Code spells a drive.
        file = File(editor, path, text.replace("(x - x[l])", "(x + x[l])"), uri)
        file.await_states("proved", "refuted")
        file.edit(text.replace("nets/", "nets\\"))
        file.save()
        file.await_states("proved", "proved")
        assert file.click("Run certifier").title == "Holds"

        [engine] = workers("flowcert_server.runs")
        engine.suspend()  # So that the run is certain to be under way.
        editor.client.progress_reports.clear()
        lens = next(each.command for each in file.lenses() if "Run" in each.command.title)
        request = editor.start(lens.command, *lens.arguments)
        editor.until(lambda: any(editor.client.progress_reports.values()))
        editor.execute("flowcert.cancel")
        editor.finish(request)
        editor.until(lambda: not is_alive(engine))
        assert file.click("Run certifier").title == "Holds"
        left = workers("")
    assert psutil.wait_procs(left, timeout=120)[1] == []
