"""What the tasks of a Dask graph run. `_graph` says how they fit together."""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ._boxes import Box, Cut, Window, boxes_of

# The largest box whose memory a thread keeps for its next task. New memory can take
# longer to fault in than a pipeline takes to run.
MOST_KEPT_BYTES = 32 << 20


class Rim:
    """Copies of some boxes of a chunk, in the chunk's own coordinates."""

    def __init__(self, boxes: Iterable[Box], chunk: Any) -> None:
        self.pieces = {box: piece_of(chunk, box).copy() for box in boxes}

    def __sizeof__(self) -> int:
        """Dask's scheduler weighs a transfer by this."""
        return sum(piece.nbytes for piece in self.pieces.values())


def piece_of(source: Any, box: Box) -> Any:
    if isinstance(source, Rim):
        return source.pieces[box]
    return np.asarray(source)[tuple(slice(*limits) for limits in box)]


class Kept(threading.local):
    """The memory that this thread gathers boxes into, by their input's place."""

    def __init__(self) -> None:
        self.blocks: dict[int, Any] = {}

    def empty(self, place: int, shape: list[int], dtype: Any) -> Any:
        """Gives an array that lasts until the next for that place."""
        size = math.prod(shape) * dtype.itemsize
        if size > MOST_KEPT_BYTES:
            return np.empty(shape, dtype)
        if place not in self.blocks:
            # The system gives it only the pages that are used.
            self.blocks[place] = np.empty(MOST_KEPT_BYTES, np.uint8)
        return self.blocks[place][:size].view(dtype).reshape(shape)


KEPT = Kept()


def gather(
    cuts: tuple[Cut, ...],
    dtype: Any,
    *chunks: Any,
    empty: Callable[[list[int], Any], Any] = np.empty,
) -> Any:
    """Puts a box together from its chunks or their rims, given in row-major order."""
    parts = zip(chunks, itertools.product(*cuts), strict=True)
    pieces = [piece_of(chunk, part) for chunk, part in parts]
    if len(pieces) == 1:
        return pieces[0]
    grid = tuple(tuple(stop - start for start, stop in cut) for cut in cuts)
    whole = empty([sum(sizes) for sizes in grid], dtype)
    for piece, (_, box) in zip(pieces, boxes_of(grid), strict=True):
        target = piece_of(whole, box)
        if piece.shape != target.shape:
            raise ValueError("a chunk does not have the shape that its Dask array says")
        np.copyto(target, piece, casting="equiv")
    return whole


class Common(NamedTuple):
    """What all the tasks of a layer share."""

    function: Any
    keywords: dict[str, object]
    # The name and the dtype of each input.
    inputs: list[tuple[str, Any]]
    # What follows the dimensions in each output's shape.
    channels: list[list[int]]
    # Which result to give, or None for a list of all.
    result: int | None


class Tile:
    """One call of a pipeline. Its arguments are the chunks of each input in turn.

    Its own facts are plain tuples of numbers, which Python's garbage collector soon
    stops visiting. That matters in a graph with many tiles.
    """

    __slots__ = ("common", "cuts", "windows")

    def __init__(
        self,
        common: Common,
        cuts: tuple[tuple[Cut, ...] | None, ...],
        windows: tuple[Window, ...],
    ) -> None:
        self.common = common
        # For each input. With None, it is one argument that is gathered already.
        self.cuts = cuts
        # Those of the inputs, and then of the outputs.
        self.windows = windows

    def __call__(self, *chunks: Any) -> object:
        function, fixed, inputs, channels, result = self.common
        keywords, left = dict(fixed), iter(chunks)
        for place, (name, dtype) in enumerate(inputs):
            cuts = self.cuts[place]
            if cuts is None:
                keywords[name] = next(left)
            else:
                own = itertools.islice(left, math.prod(map(len, cuts)))
                empty = functools.partial(KEPT.empty, place)
                keywords[name] = gather(cuts, dtype, *own, empty=empty)
        if outputs := self.windows[len(inputs) :]:
            keywords["shape"] = [
                [stop - start for start, stop in box] + rest
                for (box, _), rest in zip(outputs, channels, strict=True)
            ]
        results = function._tile(keywords, self.windows)
        return results if result is None else results[result]
