"""Arrays of each layout go in and out, and bad ones are refused."""

import array
import tracemalloc

import filters
import numpy as np
import pytest
import reference
from reference import assert_same, noise

IMAGE = noise((37, 53))


def unaligned(values):
    memory = np.zeros(values.nbytes + 1, np.uint8)
    result = memory[1:].view(values.dtype).reshape(values.shape)
    result[...] = values
    assert not result.flags.aligned
    return result


def in_records(values):
    """Gives strides that are no multiple of the scalar's size."""
    records = np.zeros(values.shape, [("value", values.dtype), ("pad", "u1")])
    records["value"] = values
    return records["value"]


def spread(values):
    memory = np.zeros([3 * length for length in values.shape], values.dtype)
    result = memory[1::3, 2::3]
    result[...] = values
    return result


# Each gives a writable array with the same values.
STRIDED = {
    "dense": np.copy,
    "fortran": np.asfortranarray,
    "flipped": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "cropped": lambda values: np.pad(values, 5)[5:-5, 5:-5],
    "spread": spread,
}
AWKWARD = {
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "unaligned": unaligned,
    "records": in_records,
}
LAYOUTS = STRIDED | AWKWARD


def peak_bytes(call):
    """NumPy reports its allocations to `tracemalloc`."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("given", LAYOUTS)
def test_an_input_of_any_layout(given):
    result = filters.blur(LAYOUTS[given](IMAGE))
    assert_same(result, reference.blur(IMAGE))
    assert result.flags.c_contiguous and result.flags.owndata


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_output_of_any_layout(layout):
    out = LAYOUTS[layout](np.zeros_like(IMAGE))
    assert filters.blur(IMAGE, out=out) is out
    assert np.array_equal(out, reference.blur(IMAGE))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_array_of_any_layout_is_changed_in_place(layout):
    values = noise((9, 11), np.float32)
    image = LAYOUTS[layout](values)
    assert filters.scale(image, 3) is None
    assert np.array_equal(image, values * np.float32(3))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_awkward_arrays_are_copied(layout):
    image, out = (LAYOUTS[layout](noise((300, 400))) for _ in range(2))
    is_copied = peak_bytes(lambda: filters.blur(image, out=out)) >= image.nbytes
    assert is_copied == (layout in AWKWARD)


def test_the_gaps_of_an_output_are_untouched():
    memory = np.full((37, 106), 7, np.uint16)
    filters.blur(IMAGE, out=memory[:, ::2])
    assert_same(memory[:, ::2], reference.blur(IMAGE))
    assert (memory[:, 1::2] == 7).all()


def test_a_broadcast_input():
    image = np.broadcast_to(IMAGE[:, :1], IMAGE.shape)
    assert_same(filters.blur(image), reference.blur(image))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (1, 9), (9, 1)])
def test_empty_and_thin_arrays(shape):
    image = noise(shape, np.float32)
    expected = image + image if image.size else image
    assert_same(filters.add_shifted(image, image, 0), expected)


def test_axes_are_in_numpys_order():
    image = noise((3, 8), np.float32)
    assert_same(
        filters.add_shifted(image, image, 2)[:, :6], image[:, :6] + image[:, 2:]
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 3])
def test_an_instance_is_picked_by_dtype_and_channels(dtype, channels):
    image = noise((6, 7, channels), dtype)
    assert_same(filters.reverse(image), image[..., ::-1])


def test_one_channel_needs_no_axis():
    image = noise((6, 7), np.uint8)
    assert_same(filters.reverse(image), image)


CHANNELS = {
    "backwards": lambda values: values[..., ::-1].copy()[..., ::-1],
    "planar": lambda values: values.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "fortran": np.asfortranarray,
    "spread": lambda values: values.repeat(2, axis=2)[..., ::2],
}


@pytest.mark.parametrize("layout", CHANNELS)
@pytest.mark.parametrize("shape", [(6, 7, 3), (1, 1, 3), (700, 900, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_channels_that_are_not_side_by_side(layout, shape, dtype):
    image = noise(shape, dtype)
    given, out = CHANNELS[layout](image), CHANNELS[layout](np.zeros_like(image))
    assert_same(filters.reverse(given), image[..., ::-1])
    assert peak_bytes(lambda: filters.reverse(given, out=out)) < 4096
    assert np.array_equal(out, image[..., ::-1])


def test_broadcast_channels():
    image = np.broadcast_to(noise((6, 7, 1), np.uint8), (6, 7, 3))
    assert np.array_equal(filters.reverse(image), image)


def test_other_buffers():
    out = bytearray(3)
    assert filters.pass_(b"\x01\x02\x03", 2, shape_=1, out=out) is out
    assert out == b"\x03\x05\x07"
    assert filters.difference(array.array("i", [1, 4, 9]), STEP=1).tolist() == [3, 5, 0]
    assert_same(filters.blur(memoryview(IMAGE)), reference.blur(IMAGE))


class OnlyDlpack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = values.__dlpack_device__


class OnlyConverts:
    def __array__(self, dtype=None, copy=None):
        return IMAGE.copy()


def test_other_protocols():
    assert_same(filters.blur(OnlyConverts()), reference.blur(IMAGE))
    assert_same(filters.blur(OnlyDlpack(IMAGE)), reference.blur(IMAGE))
    with pytest.raises(TypeError, match="`out` must be a writable array"):
        filters.blur(IMAGE, out=OnlyConverts())


@pytest.mark.parametrize("step", [1, -2])
def test_any_byte_but_0_is_true(step):
    mask = np.array([0, 1, 255, 2, 0, 128], np.uint8).view(bool)[::step]
    assert_same(filters.count_mask(mask), np.where(mask, 2, 1).astype(np.uint8))


def test_shape_sizes_the_output():
    assert_same(filters.resize(IMAGE, shape=IMAGE.shape), IMAGE)
    assert filters.resize(IMAGE, shape=(10, 200)).shape == (10, 200)
    colour = noise((6, 7, 3), np.uint8)
    for shape in [(2, 4), [2, 4, 3]]:
        assert_same(filters.reverse(colour, shape=shape), colour[:2, :4, ::-1])
    counts = filters.histogram(colour[..., 0], shape=256)
    assert (
        counts.tolist() == np.bincount(colour[..., 0].ravel(), minlength=256).tolist()
    )


def test_several_outputs():
    image = noise((6, 8), np.uint8)
    out = np.zeros_like(image)
    negative, sparse = filters.two_outputs(image, out=(out, None), shape=[None, (3, 4)])
    assert negative is out
    assert_same(negative, 255 - image)
    assert_same(sparse, image[::2, ::2])


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (
            lambda: filters.blur(IMAGE / 2),
            TypeError,
            "`input` must have the dtype uint16, but has float64",
        ),
        (lambda: filters.blur(IMAGE.astype(complex)), TypeError, "but has complex128"),
        (lambda: filters.blur(IMAGE.astype(object)), TypeError, "but has object"),
        (
            lambda: filters.blur(IMAGE[0]),
            ValueError,
            "`input` must have the shape (*, *), but has (53,)",
        ),
        (lambda: filters.blur(IMAGE[..., None]), ValueError, "but has (37, 53, 1)"),
        (lambda: filters.blur([[1]]), TypeError, "`input` must be an array"),
        (lambda: filters.blur(None), TypeError, "but is of type NoneType"),
        (
            lambda: filters.reverse(IMAGE),
            TypeError,
            "the dtype uint8 or float32, but has uint16",
        ),
        (
            lambda: filters.reverse(noise((2, 2, 4), np.uint8)),
            ValueError,
            "(*, *, 1) or (*, *, 3), but has (2, 2, 4)",
        ),
        (
            lambda: filters.blur(IMAGE, out=IMAGE / 2),
            TypeError,
            "`out` must have the dtype uint16",
        ),
        (
            lambda: filters.blur(IMAGE, out=noise(4)),
            ValueError,
            "`out` must have the shape (*, *)",
        ),
        (
            lambda: filters.blur(IMAGE, out=noise((2, 3)), shape=(3, 2)),
            ValueError,
            "`out` must have the shape (3, 2)",
        ),
        (
            lambda: filters.blur(IMAGE, shape=(1, 2, 3)),
            ValueError,
            "`shape` must be (*, *), but is (1, 2, 3)",
        ),
        (
            lambda: filters.blur(IMAGE, shape=(-1, 2)),
            ValueError,
            "`shape` must have lengths from 0",
        ),
        (
            lambda: filters.blur(IMAGE, shape=(1.5, 2)),
            TypeError,
            "`shape` must be a tuple of ints",
        ),
        (
            lambda: filters.blur(np.broadcast_to(IMAGE[0, 0], (1, 2**31))),
            ValueError,
            "`input` must have no axis longer",
        ),
        (lambda: filters.blur(IMAGE, chunks=4), TypeError, "no input is a Dask array"),
        (
            lambda: filters.histogram(noise((2, 2), np.uint8)),
            TypeError,
            "pass `shape` or `out`",
        ),
        (
            lambda: filters.two_outputs(noise((2, 2), np.uint8), out=IMAGE),
            TypeError,
            "`out` must be a tuple of 2",
        ),
        (
            lambda: filters.divide(noise(4, np.int32), noise(3, np.int32)),
            ValueError,
            "`denominator`",
        ),
        (lambda: filters.blur(IMAGE, shape=(2**30, 2**30)), MemoryError, "allocate"),
    ],
)
def test_a_bad_array_is_named(call, error, text):
    with pytest.raises(error) as caught:
        call()
    assert text in str(caught.value)


def test_a_read_only_output_is_refused():
    out = np.zeros_like(IMAGE)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="`out` must be writable"):
        filters.blur(IMAGE, out=out)
    assert not out.any()
    with pytest.raises(ValueError, match="`out` must be writable"):
        filters.pass_(b"abc", shape_=0, out=b"def")
    with pytest.raises(ValueError, match="`image` must be writable"):
        filters.scale(np.broadcast_to(np.float32(1), (2, 2)))


@pytest.mark.parametrize(
    "views",
    [
        lambda memory: (memory, memory),
        lambda memory: (memory[:20], memory[19:39]),
        lambda memory: (memory, memory[::-1].T),
        lambda memory: (memory.view(memory.dtype.newbyteorder()), memory),
        lambda memory: (memory[:, :5], memory.view(np.uint8)[:, 9:19].view(np.uint16)),
    ],
)
def test_an_output_that_overlaps_an_input_is_refused(views):
    memory = noise((40, 40))
    image, out = views(memory)
    with pytest.raises(ValueError, match="`out` must not overlap `input`"):
        filters.blur(image, out=out)
    assert_same(memory, noise((40, 40)))


def test_outputs_that_overlap_are_refused():
    image, out = noise((4, 4), np.uint8), np.zeros((4, 4), np.uint8)
    with pytest.raises(ValueError, match=r"`out\[0\]` must not overlap `out\[1\]`"):
        filters.two_outputs(image, out=(out, out[2:]))
    for strides in [(0, 1), (3, 1), (2, 2)]:
        folded = np.lib.stride_tricks.as_strided(out, strides=strides)
        with pytest.raises(ValueError, match="`out` must not overlap itself"):
            filters.level(image, out=folded)
    assert not out.any()


def test_two_channels_of_one_image_do_not_overlap():
    memory = np.stack([IMAGE, IMAGE], axis=-1)
    filters.blur(memory[..., 0], out=memory[..., 1])
    assert_same(memory, np.stack([IMAGE, reference.blur(IMAGE)], axis=-1))


def test_a_pipelines_error_is_an_exception_with_its_text():
    with pytest.raises(RuntimeError, match=r"divide: .*divide by zero.*values\.rs"):
        filters.divide(np.ones(4, np.int32), np.arange(4, dtype=np.int32))
    image = np.ones((2, 2), np.float32)
    with pytest.raises(ValueError, match=r"scale: .*gain"):
        filters.scale(image, 5.0)
    assert (image == 1).all()
