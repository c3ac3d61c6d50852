"""Boxes of an image, with their axes in NumPy's order."""

import itertools
import math
from collections.abc import Iterator, Sequence

# A start and a stop for each axis. Like a `Window`, it has no axis for channels.
Box = tuple[tuple[int, int], ...]
# A box, and the lengths of the image that it lies in.
Window = tuple[Box, tuple[int, ...]]
Chunks = tuple[tuple[int, ...], ...]
Index = tuple[int, ...]
# Along one axis, the start and the stop that a box takes of each chunk that it meets.
Cut = tuple[tuple[int, int], ...]


def boxes_of(grid: Chunks) -> Iterator[tuple[Index, Box]]:
    """Gives each chunk's index and box."""
    indices = itertools.product(*(range(len(sizes)) for sizes in grid))
    ranges = (itertools.pairwise([0, *itertools.accumulate(sizes)]) for sizes in grid)
    return zip(indices, itertools.product(*ranges), strict=True)


def volume(box: Box) -> int:
    return math.prod(stop - start for start, stop in box)


def whole_box(lengths: Sequence[int]) -> Box:
    return tuple((0, length) for length in lengths)


def empty_box(rank: int) -> Box:
    return ((0, 0),) * rank


def box_text(box: Box) -> str:
    return "[" + ", ".join(f"{start}:{stop}" for start, stop in box) + "]"
