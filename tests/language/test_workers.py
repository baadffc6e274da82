import math
import operator
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from flowcert_language.workers import Resident, Worker, WorkerCrashed, WorkerPool, WorkerTimeout
from tests.processes import is_alive


def test_a_worker_outlives_an_error_a_deadline_and_a_crash():
    with Worker() as worker:
        with pytest.raises(ValueError, match=r"domain|nonnegative"):
            worker.call(math.sqrt, -1)
        with pytest.raises(WorkerTimeout):
            worker.call(time.sleep, 60, timeout=0.05)
        with pytest.raises(WorkerCrashed, match="status 7"):
            worker.call(os._exit, 7)
        assert worker.call(math.sqrt, 9) == 3


def test_a_resident_is_built_once_in_each_process():
    numbers = Resident(list, [1])
    with Worker() as worker:
        worker.call(list.append, numbers, 2)
        assert worker.call(sum, numbers) == 3
        worker.kill()
        assert worker.call(sum, numbers) == 1


def test_what_a_job_prints_does_not_disturb_its_reply():
    with Worker() as worker:
        assert worker.call(os.write, 1, b"\n") == 1


def test_a_job_finds_the_null_device_as_its_standard_input():
    with Worker() as worker:
        assert os.path.samestat(worker.call(os.fstat, 0), Path(os.devnull).stat())


def test_a_pool_runs_every_job():
    with WorkerPool(2) as pool:
        results = pool.map_unordered(lambda worker, n: worker.call(operator.neg, n), range(5))
        assert sorted(results) == [-4, -3, -2, -1, 0]


def test_a_busy_worker_dies_when_its_parent_is_killed():
    script = (
        "import os, time; from flowcert_language.workers import Worker; w = Worker();"
        "print(w.call(os.getpid), flush=True); w.call(time.sleep, 600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    deadline = time.monotonic() + 30
    while is_alive(child) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_alive(child)
