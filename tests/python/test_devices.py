"""GPU schedules with no GPU: NumPy arrays on OpenCL, and CUDA arrays on a fake driver.

`gpu/` has the tests that need a real card.
"""

import contextlib
import ctypes
import os
import subprocess
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import dask.array as da
import filters
import numpy as np
import pytest
import reference
from reference import assert_same, noise

# This is for NumPy's arrays. A CUDA array decides its own device.
os.environ["HALIDE_DEVICE"] = "opencl"

STREAM = 0x5000
DLPACK_CUDA = 2
# Where a `DLManagedTensorVersioned` has its tensor's kind of device.
DEVICE_OFFSET = 40


def test_numpy_arrays_on_a_gpu_schedule():
    image, memory = noise((20, 33)), np.zeros((20, 66), np.uint16)
    filters.blur(image[::-1], out=memory[::-1, ::2], schedule="gpu")
    assert_same(memory[:, ::2], reference.blur(image))
    assert not memory[:, 1::2].any()
    lazy = filters.blur(da.from_array(image, 12), schedule="gpu")
    assert_same(lazy.compute(), reference.blur(image))


def test_channels_of_any_layout_on_a_gpu_schedule():
    image, planes = noise((20, 33, 3), np.uint8), np.zeros((3, 20, 33), np.uint8)
    filters.reverse(image[..., ::-1], out=planes.transpose(1, 2, 0), schedule="gpu")
    assert_same(planes, image.transpose(2, 0, 1))


def test_values_and_lists_from_a_gpu_schedule():
    image = noise((20, 33), np.uint8)
    (spots, points, total), expected = (
        filters.spots(image, 240, schedule="gpu"),
        filters.spots(image, 240),
    )
    assert (spots, total) == (expected[0], expected[2])
    assert_same(points, expected[1])


class Device(contextlib.nullcontext):
    def __init__(self, index):
        super().__init__()
        self.id = index


class Foreign:
    """Memory of NumPy's, which DLPack says is on a CUDA device."""

    def __init__(self, values, index=0):
        self.values = values
        self.device = Device(index)
        self.streams = []

    @property
    def address(self):
        return self.values.ctypes.data

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.device.id

    def __dlpack__(self, *, stream, max_version):
        self.streams.append(stream)
        capsule = self.values.__dlpack__(max_version=max_version)
        prototype = ctypes.PYFUNCTYPE(
            ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
        )
        tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(
            capsule, b"dltensor_versioned"
        )
        ctypes.c_int32.from_address(tensor + DEVICE_OFFSET).value = DLPACK_CUDA
        return capsule


class CupyArray(Foreign):
    def __setitem__(self, key, source):
        self.values[key] = source.values


class Stream:
    def __init__(self, handle):
        self.ptr = handle


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """Loads the fake under the real driver's name, and gives what takes its record."""
    path = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    source = Path(__file__).with_name("fake_cuda.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, source],
        check=True,
    )
    record = (ctypes.c_char * (1 << 16)).in_dll(ctypes.CDLL(path), "calls")

    def take():
        lines, record.value = record.value.decode().splitlines(), b""
        return [(what, *map(int, numbers)) for what, *numbers in map(str.split, lines)]

    return take


@pytest.fixture
def cupy(driver, monkeypatch):
    fake = SimpleNamespace(ndarray=CupyArray, stream=Stream(STREAM))
    fake.empty = lambda shape, dtype: CupyArray(np.zeros(shape, dtype))
    fake.cuda = SimpleNamespace(get_current_stream=lambda: fake.stream)
    monkeypatch.setitem(sys.modules, "cupy", fake)
    driver()
    return fake


def only_launch(calls):
    """Gives the stream and the buffers of a call that only launched a kernel."""
    ((what, stream, *buffers),) = calls
    assert what == "launch"
    return stream, set(buffers)


@pytest.mark.parametrize(
    ("current", "in_dlpack", "in_cuda"),
    [(STREAM, STREAM, STREAM), (0, 1, 0), (2, 1, 0)],
)
def test_a_kernel_uses_the_arrays_own_memory_on_their_stream(
    driver, cupy, current, in_dlpack, in_cuda
):
    cupy.stream = Stream(current)
    image = CupyArray(noise((8, 32, 3), np.uint8)[2:6, :16])
    result = filters.reverse(image)
    assert isinstance(result, CupyArray) and result.values.shape == (4, 16, 3)
    assert only_launch(driver()) == (in_cuda, {image.address, result.address})
    assert image.streams == result.streams == [in_dlpack]


@pytest.mark.parametrize(
    "view", [np.s_[:, 1:], np.s_[::-1], np.s_[:, ::2], np.s_[..., ::-1]]
)
def test_every_layout_is_used_where_it_is(driver, cupy, view):
    cupy.empty = None
    wholes = [noise((4, 16, 3), np.uint8) for _ in range(2)]
    image, out = (CupyArray(whole[view]) for whole in wholes)
    filters.reverse(image, out=out)
    # A kernel is given the aligned address at or below each view's lowest byte.
    assert only_launch(driver()) == (STREAM, {whole.ctypes.data for whole in wholes})


def test_an_output_among_the_rows_of_an_input_is_copied(driver, cupy):
    whole = noise((4, 32), np.uint8)
    image, out = CupyArray(whole[:, :16]), CupyArray(whole[:, 16:])
    filters.reverse(image, out=out)
    _, buffers = only_launch(driver())
    assert image.address in buffers and out.address not in buffers


def test_a_call_waits_if_it_cannot_ask_for_the_stream(driver):
    driver()
    image, out = (Foreign(noise((4, 16), np.uint8)) for _ in range(2))
    assert filters.reverse(image, out=out) is out
    assert [call[:2] for call in driver()] == [("launch", 0), ("wait", 0)]
    with pytest.raises(TypeError, match="a new Foreign is needed"):
        filters.reverse(image)


def test_a_numpy_array_beside_cuda_arrays_is_uploaded(driver, cupy):
    result = filters.look_up(CupyArray(noise((4, 16), np.uint8)), noise(256))
    assert isinstance(result, CupyArray)
    copies = [
        (what, stream, size)
        for what, stream, _, size in driver()
        if what.endswith("load")
    ]
    assert copies == [("upload", STREAM, 512)]


def test_arrays_and_old_streams_are_let_go(cupy):
    values = noise((4, 16), np.uint8)
    cupy.stream = Stream(STREAM + 1)
    memory, stream = weakref.ref(values), weakref.ref(cupy.stream)
    filters.reverse(CupyArray(values))
    del values
    cupy.stream = Stream(STREAM)
    assert memory() is None and stream() is not None
    for number in range(2, 20):
        cupy.stream = Stream(STREAM + number)
        filters.reverse(CupyArray(noise((4, 16), np.uint8)))
    assert stream() is None


def test_bad_cuda_arrays_are_refused(driver, cupy):
    image, frozen = CupyArray(noise((4, 16), np.uint8)), noise((4, 16), np.uint8)
    frozen.flags.writeable = False
    floats = CupyArray(noise((4, 16), np.float32))
    for call, error, text in [
        (lambda: filters.level(image), TypeError, "level has no schedule for a GPU"),
        (
            lambda: filters.reverse(image, out=image),
            ValueError,
            "`out` must not overlap `input`",
        ),
        (
            lambda: filters.reverse(image, out=CupyArray(frozen)),
            ValueError,
            "must be writable",
        ),
        (
            lambda: filters.reverse(image, out=floats),
            TypeError,
            "`out` must have the dtype uint8",
        ),
        (
            lambda: filters.reverse(image, out=CupyArray(frozen, 1)),
            ValueError,
            "must be on cuda:0",
        ),
        (
            lambda: filters.look_up(image, da.zeros(256, dtype="u2")),
            TypeError,
            "must be on the host",
        ),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert driver() == []
