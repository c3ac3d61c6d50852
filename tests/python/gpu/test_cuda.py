"""PyTorch's and CuPy's arrays on a real NVIDIA card. `.ci/python gpu` runs these."""

from concurrent.futures import ThreadPoolExecutor

import cupy
import filters
import numpy as np
import pytest
import reference
import torch
from reference import assert_same, noise

# Long enough that the host gets through a few calls first: about a quarter of a second.
DELAY_CYCLES = 500_000_000


class Torch:
    array = torch.Tensor

    def upload(self, values):
        return torch.from_numpy(values.copy()).cuda()

    def download(self, array):
        assert isinstance(array, self.array) and array.is_cuda
        return array.cpu().numpy()

    def new_stream(self):
        return torch.cuda.stream(torch.cuda.Stream())

    def default_stream(self):
        return torch.cuda.stream(torch.cuda.default_stream())

    def delay(self):
        torch.cuda._sleep(DELAY_CYCLES)

    def is_busy(self):
        return not torch.cuda.current_stream().query()


class Cupy:
    array = cupy.ndarray
    spin = cupy.RawKernel(
        """extern "C" __global__ void spin(long long cycles) {
            long long start = clock64();
            while (clock64() - start < cycles) {}
        }""",
        "spin",
    )

    def upload(self, values):
        return cupy.array(values)

    def download(self, array):
        assert isinstance(array, self.array)
        return array.get()

    def new_stream(self):
        return cupy.cuda.Stream(non_blocking=True)

    def default_stream(self):
        return cupy.cuda.Stream.null

    def delay(self):
        self.spin((1,), (1,), (np.int64(DELAY_CYCLES),))

    def is_busy(self):
        return not cupy.cuda.get_current_stream().done


@pytest.fixture(params=[Torch, Cupy])
def library(request):
    return request.param()


@pytest.mark.parametrize("shape", [(1, 1), (37, 53), (512, 1024)])
def test_a_result_is_of_the_inputs_library(library, shape):
    image = noise(shape)
    assert_same(
        library.download(filters.blur(library.upload(image))), reference.blur(image)
    )


def test_an_empty_array(library):
    image = np.zeros((0, 5), np.float32)
    result = filters.add_shifted(
        library.upload(image), library.upload(noise((2, 2), np.float32))
    )
    assert_same(library.download(result), image)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 3])
def test_an_instance_is_picked(library, dtype, channels):
    image = noise((30, 70, channels), dtype)
    assert_same(
        library.download(filters.reverse(library.upload(image))), image[..., ::-1]
    )


VIEWS = {
    "dense": lambda array: array,
    "rows": lambda array: array[4:60:3],
    "cropped": lambda array: array[4:50, 8:45],
    "unaligned": lambda array: array[1:, 1:],
    "spread": lambda array: array[:, ::2],
    "transposed": lambda array: array.T,
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("width", [100, 101])
def test_strided_arrays(library, name, width):
    view, image = VIEWS[name], noise((64, width), np.float32)
    expected = np.full_like(image, -1)
    view(expected)[...] = reference.add_shifted(view(image), view(image), 3)
    given, memory = view(library.upload(image)), library.upload(np.full_like(image, -1))
    out = view(memory)
    assert filters.add_shifted(given, given, 3, out=out) is out
    assert_same(library.download(memory), expected)

    filters.scale(out, 2)
    view(expected)[...] *= 2
    assert_same(library.download(memory), expected)


@pytest.mark.parametrize("name", VIEWS)
def test_no_strides_need_a_copy(name):
    image, out = (VIEWS[name](torch.ones(640, 1001, device="cuda")) for _ in range(2))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    filters.add_shifted(image, image, out=out)
    assert torch.cuda.max_memory_allocated() == before
    assert (out == 2).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_planes_as_channels(library, dtype):
    planes = noise((3, 30, 70), dtype)
    given, memory = library.upload(planes), library.upload(np.zeros_like(planes))
    image, out = (each.swapaxes(0, 1).swapaxes(1, 2) for each in (given, memory))
    filters.reverse(image, out=out)
    assert_same(library.download(memory), planes[::-1])


def test_a_stencil_on_a_crop(library):
    image = noise((64, 101))
    result = filters.blur(library.upload(image)[8:60, :77])
    assert_same(library.download(result), reference.blur(image[8:60, :77]))


def test_negative_strides():
    image = noise((40, 64))
    assert_same(
        filters.blur(cupy.array(image)[::-1]).get(), reference.blur(image[::-1])
    )
    colours = noise((40, 65, 3), np.uint8)
    out = cupy.zeros_like(cupy.array(colours))
    filters.reverse(cupy.array(colours)[:, ::-1, ::-1], out=out[::-1])
    assert_same(out.get(), colours[::-1, ::-1])


def test_two_halves_of_one_array(library):
    image = noise((16, 64), np.float32)
    memory = library.upload(image)
    filters.add_shifted(memory[:, :32], memory[:, :32], 0, out=memory[:, 32:])
    assert_same(library.download(memory), np.hstack([image[:, :32], 2 * image[:, :32]]))


@pytest.mark.parametrize("stream", ["new_stream", "default_stream"])
def test_a_call_is_ordered_on_the_current_stream_and_does_not_wait(library, stream):
    with getattr(library, stream)():
        image = library.upload(np.zeros((256, 256), np.float32))
        # The first rounds load kernels and allocate, which may wait for the device.
        for value in (1, 2, 3):
            library.delay()
            image[...] = value
            result = filters.add_shifted(image, image) + 1
            image[...] = -1
            was_busy = library.is_busy()
            assert (library.download(result) == 2 * value + 1).all()
        assert was_busy


@pytest.mark.parametrize("order", [(Torch, Cupy), (Cupy, Torch)])
def test_two_libraries_on_two_streams(order):
    first, second = (each() for each in order)
    zeros = np.zeros((256, 256), np.float32)
    with first.new_stream(), second.new_stream():
        image, other, out = (
            first.upload(zeros),
            second.upload(zeros),
            second.upload(zeros),
        )
        for value in (1, 2, 3):
            # Each library is the late one in turn.
            (first if value % 2 else second).delay()
            image[...] = value
            other[...] = 10 * value
            filters.add_shifted(image, other, out=out)
            assert (second.download(out) == 11 * value).all()


def test_many_streams_on_many_threads(library):
    image = noise((200, 300))

    def blur_on_a_new_stream(_):
        with library.new_stream():
            return library.download(filters.blur(library.upload(image)))

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(blur_on_a_new_stream, range(40)):
            assert_same(result, reference.blur(image))


def test_a_numpy_table_beside_a_cuda_image(library):
    image, table = noise((30, 70), np.uint8), noise(256)
    assert_same(
        library.download(filters.look_up(library.upload(image), table)), table[image]
    )


def test_values_and_lists_come_to_the_host(library):
    image = noise((30, 70), np.uint8)
    spots, points, total = filters.spots(library.upload(image), 250)
    expected = filters.spots(image, 250)
    assert (spots, total) == (expected[0], expected[2])
    assert_same(points, expected[1])


def test_bad_arrays_are_refused(library):
    values = noise((8, 8), np.float32)
    image = library.upload(values)
    with pytest.raises(
        TypeError, match="`input` must have the dtype uint16, but has float32"
    ):
        filters.blur(image)
    with pytest.raises(TypeError, match="resize has no schedule for a GPU"):
        filters.resize(library.upload(noise((8, 8))))
    with pytest.raises(ValueError, match="`out` must not overlap `input`"):
        filters.add_shifted(image, image, out=image[4:])
    with pytest.raises(ValueError, match="gain"):
        filters.scale(image, 9)
    assert_same(library.download(image), values)


def test_a_tensor_that_needs_gradients_is_refused():
    with pytest.raises(BufferError, match="`image` does not lend its memory"):
        filters.scale(torch.ones(4, 4, device="cuda", requires_grad=True))


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_tensor_on_the_host(is_pinned):
    image = noise((6, 7, 3), np.float32)
    tensor = (
        torch.from_numpy(image).pin_memory() if is_pinned else torch.from_numpy(image)
    )
    assert_same(filters.reverse(tensor).numpy(), image[..., ::-1])
    planar = tensor.permute(2, 0, 1).contiguous().permute(1, 2, 0)
    assert_same(filters.reverse(planar).numpy(), image[..., ::-1])
