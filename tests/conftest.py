import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest


def folder_or_skip(path, reason):
    if not path or not Path(path).is_dir():
        pytest.skip(reason)
    return Path(path)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWCERT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def vnncomp():
    """The folder of VNN-COMP 2021 networks and properties."""
    return folder_or_skip(
        os.environ.get("FLOWCERT_BENCHMARKS"), "FLOWCERT_BENCHMARKS does not name the VNN-COMP data"
    )


@pytest.fixture(scope="session")
def reference():
    """The folder that holds `papers/` and `soundness-cases/`."""
    return folder_or_skip(
        os.environ.get("FLOWCERT_REFERENCE"), "FLOWCERT_REFERENCE does not name the reference files"
    )


@pytest.fixture(scope="session")
def upstream_examples():
    """The folder of the `.cf` examples that the language's authors ship."""
    return folder_or_skip(
        os.environ.get("FLOWCERT_UPSTREAM"), "FLOWCERT_UPSTREAM does not name upstream's examples"
    )


@pytest.fixture(scope="session")
def flowcert():
    """Runs the installed command, and checks that it never crashes."""

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("flowcert"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert "A bug in Flowcert" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores SIGINT, and the commands that tests start would too."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
