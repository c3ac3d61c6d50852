"""A Zarr image through a cluster of processes. With HALIDE_LONG set, it has 4 GiB."""

import os
import shutil
import signal
import time

import dask.array as da
import filters
import large_image
import numpy as np
import pytest
import zarr
from distributed import Client
from reference import assert_same

GIBIBYTES, CHUNK = (
    (4, large_image.CHUNK) if os.environ.get("HALIDE_LONG") else (1 / 16, 768)
)
SHAPE = large_image.shape_of(GIBIBYTES, CHUNK)
SAMPLES = 12
PATIENCE_SECONDS = 900


@pytest.fixture(scope="module")
def client():
    with large_image.start_cluster() as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def folder(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    try:
        large_image.write_source(folder / "source", SHAPE, CHUNK)
        yield folder
    finally:
        shutil.rmtree(folder)


def start(client, folder, name):
    lazy = large_image.process(da.from_zarr(folder / "source"))
    return client.compute(large_image.store(lazy, folder / name))


def worker_processes(client):
    return set(client.run(os.getpid).values())


@pytest.fixture(scope="module")
def result(client, folder):
    before = worker_processes(client)
    start(client, folder, "result").result(PATIENCE_SECONDS)
    # A worker that passed its limit would have been replaced.
    assert worker_processes(client) == before
    return zarr.open_array(folder / "result")


def test_the_workers_are_capped_processes(client):
    workers = client.scheduler_info()["workers"]
    assert [each["memory_limit"] for each in workers.values()] == [2**30] * 2
    assert all(address.startswith("tcp://127.0.0.1:") for address in workers)
    assert len(worker_processes(client) - {os.getpid()}) == 2


def test_sampled_tiles_equal_a_direct_call(folder, result):
    source = zarr.open_array(folder / "source")
    assert source.nbytes >= GIBIBYTES * 2**30
    # One call of each pipeline on the whole image, of which this process holds two.
    image = np.empty(source.shape, source.dtype)
    for top in range(0, len(image), CHUNK):
        image[top : top + CHUNK] = source[top : top + CHUNK]
    filters.warp(filters.blur(image), large_image.MATRIX, out=image)
    direct = filters.resize(image, shape=result.shape)

    # Each tile is of a chunk's size, so all but those in the corners lie across seams.
    side = result.chunks[0]
    last = np.array(result.shape) - side
    corners = [(0, 0), (0, last[1]), (last[0], 0), last]
    for top, left in [
        *corners,
        *np.random.default_rng(0).integers(0, last, (SAMPLES, 2)),
    ]:
        tile = np.s_[top : top + side, left : left + side]
        assert direct[tile].std() > 1000
        assert_same(result[tile], direct[tile])


def test_the_result_is_the_same_if_a_worker_is_killed(client, folder, result):
    victim = min(worker_processes(client))
    work = start(client, folder, "interrupted")
    interrupted = zarr.open_array(folder / "interrupted")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(list(folder.glob("interrupted/c/*/*"))) < interrupted.nchunks // 3:
        assert time.monotonic() < deadline and not work.done()
        time.sleep(0.01)
    os.kill(victim, signal.SIGKILL)
    assert not work.done()

    work.result(PATIENCE_SECONDS)
    assert victim not in worker_processes(client)
    for index in np.ndindex(result.cdata_shape):
        assert_same(interrupted.blocks[index], result.blocks[index])
