"""What a call asks of the libraries that its arrays come from.

No library is imported here. One whose array has been passed is imported already.
"""

import contextlib
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

# DLPack's kinds of device: plain and pinned memory, and then device and managed memory.
HOST_DEVICES = (1, 3)
CUDA_DEVICES = (2, 13)
# The newest version of DLPack whose fields are all understood.
DLPACK_VERSION = (1, 0)
# How hard NumPy may try to tell two arrays apart. Real layouts take a few steps.
MOST_OVERLAP_WORK = 1_000_000

# An address, a shape, strides in bytes, and the size of a scalar.
Layout = tuple[int, list[int], list[int], int]


def library_of(value: object, name: str, class_name: str) -> Any:
    """Gives the module `name` if `value` is of that class of it, and else None."""
    module = sys.modules.get(name)
    return module if isinstance(value, getattr(module, class_name, ())) else None


def adopt(value: Any, is_written: bool) -> tuple[str, object]:
    """Gives an array for something that is not NumPy's, and says which kind it is."""
    if library_of(value, "dask.array", "Array"):
        return "dask", value
    if hasattr(value, "__dlpack_device__"):
        device = value.__dlpack_device__()[0]
        if device in CUDA_DEVICES:
            return "cuda", value
        if device not in HOST_DEVICES:
            return "unknown", value
        if library_of(value, "torch", "Tensor"):
            return "host", value
        return "numpy", np.from_dlpack(value)
    try:
        return "numpy", np.asarray(memoryview(value))
    except TypeError:
        pass
    # These may give a copy, so what is written to that could be lost.
    converts = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if converts and not is_written:
        return "numpy", np.asarray(value)
    return "unknown", value


def on_device_of(array: Any) -> contextlib.AbstractContextManager[object]:
    """Makes the array's device the current one of its library."""
    if (torch := library_of(array, "torch", "Tensor")) and array.is_cuda:
        return torch.cuda.device(array.device)
    if library_of(array, "cupy", "ndarray"):
        return array.device
    return contextlib.nullcontext()


def current_stream(array: Any) -> tuple[int, int | None, object]:
    """Gives a CUDA array's device, its library's stream if known, and its owner."""
    if torch := library_of(array, "torch", "Tensor"):
        stream = torch.cuda.current_stream(array.device)
        return array.device.index, stream.cuda_stream, stream
    if cupy := library_of(array, "cupy", "ndarray"):
        with array.device:
            stream = cupy.cuda.get_current_stream()
        return array.device.id, stream.ptr, stream
    return array.__dlpack_device__()[1], None, None


def export(name: str, array: Any, stream: int | None) -> object:
    """Gives a DLPack capsule, whose memory is ready for work on `stream`."""
    try:
        if library_of(array, "torch", "Tensor") and array.is_neg():
            raise BufferError("its negation is pending: call its `resolve_neg()`")
        with on_device_of(array):
            # The standard has a consumer ask again, for a library that has no versions.
            try:
                return array.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
            except TypeError:
                return array.__dlpack__(stream=stream)
    except BufferError as error:
        raise BufferError(f"`{name}` does not lend its memory: {error}") from error


def empty(like: Any, shape: list[int], dtype: str) -> object:
    """Gives a dense array of the library of `like`, on its device."""
    if torch := library_of(like, "torch", "Tensor"):
        return torch.empty(shape, dtype=getattr(torch, dtype), device=like.device)
    if cupy := library_of(like, "cupy", "ndarray"):
        with like.device:
            return cupy.empty(tuple(shape), dtype)
    if not hasattr(like, "__array_namespace__"):
        raise TypeError(
            f"a new {type(like).__name__} is needed, and only its own library can "
            "make one: pass dense arrays, and `out`"
        )
    library = like.__array_namespace__()
    return library.empty(
        tuple(shape), dtype=getattr(library, dtype), device=like.device
    )


def copy(target: Any, source: Any) -> None:
    with on_device_of(target):
        target[...] = source


def copy_bools(target: Any, source: Any) -> None:
    """Copies each byte that is not 0 as 1."""
    library = library_of(source, "torch", "Tensor") or np
    target[...] = source.view(library.uint8) != 0


def share_memory(first: Layout, second: Layout) -> bool:
    """Says whether two arrays may have a byte in common. No memory is touched."""

    def stand_in(address: int, shape: list[int], strides: list[int], size: int) -> Any:
        interface = {
            "version": 3,
            "data": (address, True),
            "shape": tuple(shape),
            "strides": tuple(strides),
            "typestr": f"|V{size}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    # Any amount is documented, but NumPy's stubs allow only the least and the most.
    work: Any = MOST_OVERLAP_WORK
    return np.may_share_memory(stand_in(*first), stand_in(*second), max_work=work)
