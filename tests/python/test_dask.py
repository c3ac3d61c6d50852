"""Calls on Dask arrays, under Dask's local schedulers."""

import gc
import itertools

import dask
import dask.array as da
import filters
import ml_dtypes
import numpy as np
import pytest
import reference
from dask.core import flatten, get_dependencies
from dask.delayed import Delayed
from dask.sizeof import sizeof
from reference import TURN, assert_same, noise

IMAGE = noise((45, 70))
BYTES = noise((30, 44), np.uint8)
# The second is smaller than the blur's halo. The third is uneven, with an empty chunk.
CHUNKS = [(16, 25), (3, 2), ((1, 0, 40, 4), (30, 1, 39)), -1]


def dependencies(lazy):
    """The keys that each chunk's task depends on directly, by the chunk's index."""
    graph = dict(lazy.dask)
    return {
        key[1:]: get_dependencies(graph, key) for key in flatten(lazy.__dask_keys__())
    }


def never_computed(shape, chunks, dtype=np.uint8):
    def fail(block):
        raise AssertionError("a chunk was computed")

    return da.empty(shape, chunks=chunks, dtype=dtype).map_blocks(
        fail, meta=np.empty((0, 0), dtype)
    )


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (filters.blur, {}),
        (filters.warp, {"matrix": TURN}),
        (filters.warp, {"matrix": [[0, 1, 0], [-1, 0, 50]], "shape": (60, 50)}),
        (filters.resize, {"shape": (17, 31)}),
        (filters.resize, {"shape": (64, 100)}),
    ],
)
def test_chunks_have_the_bits_of_one_call(function, keywords, chunks):
    lazy = function(da.from_array(IMAGE, chunks), **keywords)
    expected = function(IMAGE, **keywords)
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_same(lazy.compute(), expected)


@pytest.mark.parametrize("size", [2, 4, 5, 20])
def test_a_task_depends_on_exactly_the_chunks_within_its_halo(size):
    source = da.from_array(IMAGE, size)

    def near(index, length):
        first, last = max(index * size - 4, 0), min((index + 1) * size + 4, length) - 1
        return range(first // size, last // size + 1)

    for (row, column), keys in dependencies(filters.blur(source)).items():
        assert keys == set(
            itertools.product([source.name], near(row, 45), near(column, 70))
        )


def test_a_large_neighbour_is_reached_through_its_rim():
    image = noise((3000, 2500))
    source = da.from_array(image, 1024)
    lazy = filters.blur(source)
    graph, direct = dict(lazy.dask), dependencies(lazy)[0, 1]
    rims = direct - {(source.name, 0, 1)}
    assert len(rims) == len(direct) - 1 == 5
    reached = set().union(*(get_dependencies(graph, key) for key in rims))
    # The last column's chunks are under 1 MiB, and so are taken whole.
    small = {(source.name, 0, 2), (source.name, 1, 2)}
    assert rims & set(flatten(source.__dask_keys__())) == small
    assert reached == {(source.name, 0, 0), (source.name, 1, 0), (source.name, 1, 1)}
    for key in rims - small:
        assert sizeof(dask.get(graph, key)) < 40_000
    assert_same(lazy.compute(), filters.blur(image))
    assert_same(filters.warp(source, TURN).compute(), filters.warp(image, TURN))


def test_each_input_has_its_own_chunks_and_needs():
    values, others = noise((20, 40), np.float32), noise((20, 60), np.float32, seed=1)
    first, second = da.from_array(values, 10), da.from_array(others, (20, 15))
    lazy = filters.add_shifted(first, second, shift=30)
    assert lazy.chunks == first.chunks
    found = dependencies(lazy)
    assert found[1, 0] == {(first.name, 1, 0), (second.name, 0, 2)}
    assert found[0, 1] == {(first.name, 0, 1), (second.name, 0, 2), (second.name, 0, 3)}
    assert found[0, 3] == {(first.name, 0, 3), (second.name, 0, 3)}
    assert_same(lazy.compute(), reference.add_shifted(values, others, 30))


def test_a_warp_depends_only_on_where_it_reads():
    source = da.from_array(noise((100, 100)), 10)
    found = dependencies(filters.warp(source, [[0, 1, 2.5], [1, 0, 32.5]]))
    assert found[1, 4] == set(itertools.product([source.name], [7, 8], [1, 2]))


def test_numpy_arrays_mix_with_dask_arrays():
    table = noise(256)
    assert_same(filters.look_up(da.from_array(BYTES, 8), table).compute(), table[BYTES])
    assert_same(
        filters.look_up(BYTES, da.from_array(table, 100)).compute(), table[BYTES]
    )


def test_channels_may_be_in_several_chunks():
    colour = noise((9, 10, 3), np.float32)
    lazy = filters.reverse(da.from_array(colour, (4, 5, 2)))
    assert lazy.chunks == ((4, 4, 1), (5, 5), (3,))
    assert_same(lazy.compute(), colour[..., ::-1])


@pytest.mark.parametrize("given", [(9, 10), (9, 10, 1)])
@pytest.mark.parametrize("shape", [None, (9, 10), (9, 10, 1)])
def test_one_channel_with_or_without_its_axis(given, shape):
    grey = noise(given, np.uint8)
    lazy, expected = (
        filters.reverse(each, shape=shape) for each in (da.from_array(grey, 4), grey)
    )
    assert lazy.shape == expected.shape
    assert_same(lazy.compute(), expected)


def test_byte_swapped_chunks():
    swapped = da.from_array(IMAGE.astype(IMAGE.dtype.newbyteorder()), 20)
    assert_same(filters.blur(swapped).compute(), reference.blur(IMAGE))


def test_the_outputs_chunks():
    source = da.from_array(noise((40, 40)), 10)
    assert filters.resize(source, shape=(20, 80)).chunks == ((5,) * 4, (10,) * 8)
    lazy = filters.blur(source, chunks=(25, -1))
    assert lazy.chunks == ((25, 15), (40,))
    assert_same(lazy.compute(), filters.blur(source.compute()))


def test_outputs_of_one_size_share_their_tasks():
    lower, higher = filters.extremes(da.from_array(BYTES, 7))
    assert dependencies(lower) == dependencies(higher)
    for lazy, expected in zip(
        dask.compute(lower, higher), filters.extremes(BYTES), strict=True
    ):
        assert_same(lazy, expected)


def test_outputs_of_different_sizes():
    source = da.from_array(BYTES, 10)
    negative, sparse = filters.two_outputs(source, shape=[None, (15, 22)])
    assert dependencies(negative)[1, 2] == {(source.name, 1, 2)}
    assert_same(negative.compute(), 255 - BYTES)
    assert_same(sparse.compute(), BYTES[::2, ::2])


def test_values_and_lists_are_delayed():
    results = filters.spots(da.from_array(BYTES, 10), 250)
    assert all(isinstance(each, Delayed) for each in results)
    (spots, points, total), expected = dask.compute(*results), filters.spots(BYTES, 250)
    assert (spots, total) == (expected[0], expected[2])
    assert_same(points, expected[1])


def test_an_array_beside_a_value():
    pixels = noise((7, 3), np.float32)
    tinted, pair = filters.tint(da.from_array(pixels, 2))
    assert_same(tinted.compute(), filters.tint(pixels)[0])
    assert pair.compute() == filters.Pair(-1, 7)


def test_arrays_with_no_dimensions():
    wide, same = filters.widen(da.from_array(np.array(1.5, ml_dtypes.bfloat16)))
    assert (wide.shape, wide.compute(), same.compute()) == ((), 1.5, 1.5)


def test_equal_calls_have_equal_names():
    source = da.from_array(IMAGE, 20)
    calls = [{}, {"matrix": np.eye(3)[:2]}, {"shape": (45, 69)}, {"chunks": 10}]
    names = [
        [filters.warp(source, **{"matrix": TURN} | it).name for it in calls]
        for _ in range(2)
    ]
    assert names[0] == names[1]
    assert len({*names[0], filters.warp(source + 1, TURN).name}) == len(calls) + 1


def test_an_argument_is_read_when_the_graph_is_built():
    values, look = noise(9, np.float32), {"curve": "Linear", "offset": 1.0}
    lazy = filters.develop(da.from_array(values, 4), look)
    look["offset"] = 2.0
    assert_same(lazy.compute(), values + 1)


def test_tasks_run_in_other_processes():
    values = noise(9, np.int32)
    lazy = filters.difference(da.from_array(values, 4), STEP=2)
    assert_same(
        lazy.compute(scheduler="processes", num_workers=1),
        filters.difference(values, STEP=2),
    )


def test_a_small_whole_input_is_gathered_once():
    lazy = filters.level(da.from_array(BYTES | 16, 3))
    assert sum(map(len, dependencies(lazy).values())) == lazy.npartitions
    assert_same(lazy.compute(), filters.level(BYTES | 16))
    counts = filters.histogram(da.from_array(BYTES, 9), shape=256)
    assert_same(counts.compute(), filters.histogram(BYTES, shape=256))


def test_a_large_whole_input_is_refused_before_any_work():
    large = never_computed((2**16, 2**15), 2**13)
    reason = r"level needs the whole of `input`, and so 2.00 GiB .* of 1.00 GiB"
    with pytest.raises(ValueError, match=reason):
        filters.level(large)
    with pytest.raises(ValueError, match="spots needs the whole of `input`"):
        filters.spots(large, 1)
    assert filters.level(large, memory_limit="2 GiB").shape == large.shape
    with (
        dask.config.set({"halide.memory-limit": 1000}),
        pytest.raises(ValueError, match="whole"),
    ):
        filters.level(da.from_array(BYTES, 10))


def test_the_garbage_collector_is_on_again_after_a_refusal():
    with pytest.raises(ValueError, match="memory_limit"):
        filters.level(da.from_array(BYTES, 10), memory_limit=1)
    assert gc.isenabled()


def test_a_large_tile_is_refused():
    with pytest.raises(
        ValueError, match=r"needs \[0:24, 0:24\] of `input`.*smaller `chunks`"
    ):
        filters.blur(never_computed((99, 99), 20, np.uint16), memory_limit=1000)


def test_bad_arguments_are_refused_before_any_work():
    image, floats = (
        never_computed((9, 9), 3, np.uint16),
        never_computed((9, 9), 3, np.float32),
    )
    for call, error, text in [
        (lambda: filters.blur(floats), TypeError, "`input` must have the dtype uint16"),
        (lambda: filters.blur(image[0]), ValueError, "`input` must have the shape"),
        (
            lambda: filters.blur(image[image[:, 0] > 0]),
            ValueError,
            "`input` must have a known shape",
        ),
        (lambda: filters.warp(image, [1]), ValueError, "`matrix` must have 6 numbers"),
        (
            lambda: filters.blur(image, out=noise((9, 9))),
            TypeError,
            "`out` cannot be written",
        ),
        (lambda: filters.scale(floats), TypeError, "`image` cannot be written"),
        (
            lambda: filters.add_shifted(floats, floats, shape=(9, 10)),
            ValueError,
            "`input` must hold",
        ),
        (
            lambda: filters.blur(image, chunks=((1, 2), (9,))),
            ValueError,
            "`chunks` must divide",
        ),
        (
            lambda: filters.blur(image, memory_limit="much"),
            ValueError,
            "`memory_limit` must be",
        ),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_a_chunk_that_is_not_as_its_array_says_is_an_error():
    source = da.from_array(IMAGE, 15)
    with pytest.raises(ValueError, match="a chunk does not have the shape"):
        filters.blur(
            source.map_blocks(lambda block: block[:1], dtype=source.dtype)
        ).compute()
    with pytest.raises(TypeError, match="float64"):
        filters.blur(
            source.map_blocks(lambda block: block / 2, meta=IMAGE[:0, :0])
        ).compute()


def test_a_pipelines_error_reaches_compute():
    ones = da.ones(8, dtype=np.int32, chunks=3)
    lazy = filters.divide(ones, ones - 1)
    with pytest.raises(RuntimeError, match="divide by zero"):
        lazy.compute()
