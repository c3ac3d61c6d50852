"""A large Zarr image and its way through a cluster, for the tests and the benchmark."""

import math
from pathlib import Path
from typing import Any

import dask.array as da
import filters
import numpy as np
import zarr
from distributed import LocalCluster
from numpy.typing import NDArray

WORKERS = 2
WORKER_MEMORY = "1 GiB"
# Of 8 MiB each.
CHUNK = 2048
# A turn by a fifth of a degree, and a shift.
ANGLE = math.radians(0.2)
MATRIX = [
    [math.cos(ANGLE), -math.sin(ANGLE), 40.5],
    [math.sin(ANGLE), math.cos(ANGLE), -30.25],
]


def start_cluster() -> Any:
    return LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )


def shape_of(gibibytes: float, chunk: int = CHUNK) -> tuple[int, int]:
    """Gives a shape of at least that much `uint16`, about twice as tall as wide."""
    chunks = gibibytes * 2**30 / (2 * chunk**2)
    columns = math.ceil(math.sqrt(chunks / 2))
    return math.ceil(chunks / columns) * chunk, columns * chunk


def pixels(rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.uint16]:
    """Gives a pattern with detail everywhere, in which no two chunks are alike."""
    down = (16000 + 16000 * np.sin(rows / 7.3 + np.sqrt(rows))).astype(np.uint16)
    across = (16000 + 16000 * np.sin(columns / 5.1 + np.sqrt(columns))).astype(
        np.uint16
    )
    return np.add.outer(down, across)


def write_source(path: Path, shape: tuple[int, int], chunk: int = CHUNK) -> None:
    """It is not compressed, so every byte is read from the file."""
    rows, columns = (da.arange(length, chunks=chunk) for length in shape)
    meta = np.empty((0, 0), np.uint16)
    store(
        da.blockwise(
            pixels, "yx", rows, "y", columns, "x", meta=meta, align_arrays=False
        ),
        path,
    ).compute()


def halved(shape: tuple[int, ...]) -> tuple[int, int]:
    return shape[0] // 2, shape[1] // 2


def process(image: Any) -> Any:
    """Blurs, warps and resizes a Dask array or a NumPy array."""
    warped = filters.warp(filters.blur(image), MATRIX)
    return filters.resize(warped, shape=halved(image.shape))


def store(lazy: Any, path: Path) -> Any:
    """Gives the work that writes an array to a new Zarr store."""
    target = zarr.create_array(
        path,
        shape=lazy.shape,
        chunks=lazy.chunksize,
        dtype=lazy.dtype,
        compressors=None,
    )
    return da.store(lazy, target, lock=False, compute=False)
