"""Threads, `fork` and pickling."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import filters
import numpy as np
import pytest
import reference
from reference import assert_same, noise

IMAGE = noise((300, 500))


def run_alone(program):
    """Runs a program in a process with no threads yet, whose pool will have 3."""
    environment = os.environ | {"RAYON_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    environment.pop("HALIDE_THREADS", None)
    head = (
        "import filters, numpy as np, os\n"
        "threads = lambda: len(os.listdir('/proc/self/task'))\n"
        "image = np.ones((512, 512), np.float32)\n"
    )
    command = [sys.executable, "-c", head + program]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_gil_is_released():
    image, started, seen = noise((2000, 2000)), threading.Event(), []
    is_calling = False

    def watch():
        started.wait()
        seen.append(is_calling)

    usual = sys.getswitchinterval()
    # With this, the watcher runs only when the GIL is given up.
    sys.setswitchinterval(1000)
    try:
        watcher = threading.Thread(target=watch)
        watcher.start()
        out = np.empty_like(image)
        is_calling = True
        started.set()
        deadline = time.monotonic() + 10
        while not seen and time.monotonic() < deadline:
            filters.blur(image, out=out)
        is_calling = False
        watcher.join()
    finally:
        sys.setswitchinterval(usual)
    assert seen == [True]


def test_many_threads_call_at_once():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(filters.blur, [IMAGE] * 16))
    for result in results:
        assert_same(result, reference.blur(IMAGE))


def test_a_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(filters.count_mask)) is filters.count_mask
    assert pickle.loads(pickle.dumps(filters.pass_)) is filters.pass_


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes(method):
    expected = filters.blur(IMAGE)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert_same(pool.submit(filters.blur, IMAGE).result(60), expected)


def test_the_child_of_a_fork_has_threads_that_work():
    program = """
def ticks():
    others = set(os.listdir('/proc/self/task')) - {str(os.getpid())}
    stats = [open(f'/proc/self/task/{each}/stat').read().split() for each in others]
    return sum(int(stat[13]) + int(stat[14]) for stat in stats)

filters.add_shifted(image, image)
for generation in range(2):
    if os.fork():
        raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
    while ticks() < 3:
        assert (filters.add_shifted(image, image) == 2).all()
    print(threads(), flush=True)
"""
    assert run_alone(program) == ["4", "4"]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_fork_while_other_threads_are_calling():
    expected, stop = filters.blur(IMAGE), threading.Event()

    def call_until_stopped():
        while not stop.is_set():
            filters.blur(IMAGE)

    def check():
        assert_same(filters.blur(IMAGE), expected)

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call_until_stopped) for _ in range(2)]
        try:
            for _ in range(20):
                child = multiprocessing.get_context("fork").Process(
                    target=check, daemon=True
                )
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            stop.set()
    assert [caller.exception() for caller in callers] == [None, None]


def test_a_task_of_dasks_starts_no_threads():
    program = """
import dask.array
lazy = dask.array.from_array(image, 256)
before = threads()
filters.add_shifted(lazy, lazy).compute(scheduler='synchronous')
print(threads() - before)
filters.add_shifted(image, image)
print(threads() - before)
"""
    assert run_alone(program) == ["0", "3"]


def test_the_module_needs_no_dask():
    assert run_alone(
        "import sys; filters.scale(image); print('dask' in sys.modules)"
    ) == ["False"]


def test_the_wheel_is_for_the_stable_abi():
    (extension,) = Path(filters.__file__).parent.glob("*.so")
    assert extension.name == "filters.abi3.so"
    assert "Tag: cp311-abi3-" in metadata.distribution("filters").read_text("WHEEL")
