"""Times the module `filters`. Run it through `.ci/python benchmark`."""

import argparse
import ctypes
import functools
import math
import os
import shutil
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array as da
import filters
import large_image
import numpy as np
import zarr
from dask_image import ndfilters, ndinterp
from distributed import Client

# The filter of `filters.blur`.
WEIGHTS = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1]) / 256
# How far apart the two results may be, of 65,535. SciPy cuts off fractions in the
# blur, and has coordinates in `f64` where the pipelines have `f32`.
MOST_DIFFERENCE = 100


def seconds(
    work: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    start = clock()
    work()
    return clock() - start


def calls(rounds: int) -> None:
    """A blur from Rust and from Python, on the same memory. The sides take turns."""
    from_rust = ctypes.CDLL(filters.filters.__file__).blur_from_rust
    from_rust.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] * 2
    from_rust.restype = None
    print(f"{'median us a call':<33}{'Rust':>10}{'Python':>10}{'more':>10}")
    for side, count in [(16, 5000), (4096, 2)]:
        image = large_image.pixels(np.arange(side), np.arange(side))
        out = np.empty_like(image)
        names = {"blur": filters.blur, "image": image, "out": out}
        for call, target in [
            ("blur(image, out=out)", out.ctypes.data),
            ("blur(image)", None),
        ]:
            ways = [
                functools.partial(from_rust, image.ctypes.data, target, side, count),
                functools.partial(timeit.Timer(call, globals=names).timeit, count),
            ]
            times: list[list[float]] = [[], []]
            for turn in range(rounds):
                for way in (turn % 2, 1 - turn % 2):
                    times[way].append(seconds(ways[way]) / count * 1e6)
            rust, python = map(statistics.median, times)
            figures = f"{rust:10.2f}{python:10.2f}{python - rust:+10.2f}"
            print(f"{side:>4} x {side:<4} {call:<21}{figures}{python / rust - 1:+8.1%}")


def graph() -> None:
    """The CPU time of a call on a Dask array, which only makes its tasks."""
    side = large_image.CHUNK
    for name, keywords in [("blur", {}), ("warp", {"matrix": large_image.MATRIX})]:
        for rows, columns in [(100, 100), (400, 250)]:
            image = da.empty(
                (rows * side, columns * side), chunks=side, dtype=np.uint16
            )
            build = functools.partial(getattr(filters, name), image, **keywords)
            best, chunks = (
                min(seconds(build, time.process_time) for _ in range(3)),
                image.npartitions,
            )
            print(
                f"{name} {chunks:>7,} chunks {best:6.2f} s",
                f"{best / chunks * 1e6:6.1f} us a chunk",
            )


def with_scipy(image: Any) -> Any:
    """What `large_image.process` does. The blur is two passes, with no prefilter."""
    for weights in (WEIGHTS[None, :], WEIGHTS[:, None]):
        image = ndfilters.correlate(image, weights, mode="nearest")
    resample = functools.partial(ndinterp.affine_transform, order=1, mode="nearest")
    # SciPy's coordinates are `(y, x)`.
    matrix = np.array(large_image.MATRIX)[::-1]
    image = resample(
        image, matrix[:, 1::-1], matrix[:, 2], output_chunks=image.chunksize
    )
    return resample(
        image,
        2 * np.eye(2),
        0.5,
        output_shape=large_image.halved(image.shape),
        output_chunks=large_image.halved(image.chunksize),
    )


def cluster(gibibytes: float) -> None:
    """From one Zarr store to another, with the time to build the graph."""
    shape = large_image.shape_of(gibibytes)
    ways = {"pipelines": large_image.process, "dask-image": with_scipy}
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), {}
        with large_image.start_cluster() as workers, Client(workers):
            large_image.write_source(folder / "source", shape)
        os.sync()
        for way, process in ways.items():
            with large_image.start_cluster() as workers, Client(workers) as client:
                # Neither side's imports are timed.
                warm = process(da.ones((64, 64), chunks=16, dtype=np.uint16))
                client.compute(large_image.store(warm, folder / "warm")).result()
                shutil.rmtree(folder / "warm")
                start = time.perf_counter()
                lazy = process(da.from_zarr(folder / "source"))
                client.compute(large_image.store(lazy, folder / way)).result()
                times[way] = time.perf_counter() - start
            print(
                f"{way:<10} {math.prod(shape) / 2**29:.2f} GiB {times[way]:7.1f} s",
                flush=True,
            )
        ours, theirs = (
            da.from_array(zarr.open_array(folder / way), 2048) for way in ways
        )
        difference = abs(ours.astype(np.int32) - theirs).max().compute()
    print(f"{times['dask-image'] / times['pipelines']:.1f} times as fast")
    print(f"the results differ by at most {difference}")
    if difference > MOST_DIFFERENCE:
        raise SystemExit("the two sides did not do the same work")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    defaults: dict[Any, dict[str, float]] = {
        calls: {"rounds": 101},
        graph: {},
        cluster: {"gibibytes": 4.0},
    }
    for command, options in defaults.items():
        own = commands.add_parser(command.__name__, help=command.__doc__)
        own.set_defaults(command=command)
        for option, default in options.items():
            own.add_argument(f"--{option}", type=type(default), default=default)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
