"""Which chunks and rims of an input each tile needs. `_graph` has an example."""

import bisect
import collections
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ._boxes import (
    Box,
    Cut,
    Index,
    box_text,
    empty_box,
    volume,
    whole_box,
)
from ._tasks import Rim, gather

# Tiles that need the same box of more chunks than this share a task that gathers it.
# Otherwise, where a pipeline reads whole rows or a whole image, the graph's edges would
# grow faster than its chunks.
MOST_REPEATED_CHUNKS = 64
# A smaller chunk has no rim, as it is sent in about the time that one more task costs.
LEAST_BYTES_WITH_RIM = 1 << 20
# The most of its chunk that one piece of a rim may be, and that all together may.
THIN_PIECE = 1 / 4
THIN_RIM = 1 / 2

# For each axis, the indices of the chunks that a box meets. Then its cut on each axis.
Meeting = tuple[tuple[Index, ...], tuple[Cut, ...]]
# A box's cuts, or None if it is gathered already, and references to what it comes from.
Supply = tuple[tuple[Cut, ...] | None, tuple[Any, ...]]


class Input:
    """An input as a Dask array. Its first `rank` axes are the pipeline's dimensions."""

    def __init__(self, name: str, array: Any, rank: int) -> None:
        import dask.array

        self.name = name
        self.is_lazy = isinstance(array, dask.array.Array)
        self.array = array if self.is_lazy else dask.array.from_array(np.asarray(array))
        self.lengths: tuple[int, ...] = self.array.shape[:rank]
        self.whole: Box = whole_box(self.lengths)
        self.channels: Box = whole_box(self.array.shape[rank:])
        self.dtype = self.array.dtype.newbyteorder("=")
        self.key: str = self.array.name
        self.starts = [[0, *itertools.accumulate(sizes)] for sizes in self.array.chunks]

    def checked(self, box: Box) -> Box:
        """Refuses a box that the array does not hold."""
        if any(start >= stop for start, stop in box):
            return empty_box(len(box))
        for (start, stop), length in zip(box, self.lengths, strict=True):
            if start < 0 or stop > length:
                raise ValueError(
                    f"`{self.name}` must hold {box_text(box)}, which the pipeline "
                    f"reads, but has the shape {self.array.shape}"
                )
        return box

    def bytes_in(self, box: Box) -> int:
        return int(volume(box + self.channels) * self.dtype.itemsize)

    def supply(
        self, uses: Mapping[Box, int], name: str, tasks: dict[Any, object]
    ) -> dict[Box, Supply]:
        """Says how tiles get each box, given how many need it.

        It adds the tasks that this takes, whose keys end in `name`.
        """
        from dask.task_spec import Task, TaskRef

        met = {box: self.meet(box) for box in uses}
        # Each chunk has one reference, which all the tasks that need it share.
        chunk = functools.cache(lambda index: TaskRef((self.key, *index)))
        thin = self.thin_pieces(met.values())
        rims = {index: TaskRef((f"rim-{name}", *index)) for index in thin}
        for index, rim in rims.items():
            tasks[rim.key] = Task(rim.key, Rim, tuple(thin[index]), chunk(index))

        supplies: dict[Box, Supply] = {}
        for box, (indices, cuts) in met.items():
            sources = tuple(
                rims[index] if part in thin.get(index, ()) else chunk(index)
                for index, part in pieces_of(indices, cuts)
            )
            supplies[box] = cuts, sources
            if len(sources) > MOST_REPEATED_CHUNKS and uses[box] > 1:
                key = (f"gather-{name}", len(supplies))
                tasks[key] = Task(key, gather, cuts, self.dtype, *sources)
                supplies[box] = None, (TaskRef(key),)
        return supplies

    def meet(self, box: Box) -> Meeting:
        indices, cuts = [], []
        for starts, (start, stop) in zip(self.starts, box + self.channels, strict=True):
            first = bisect.bisect_right(starts, start) - 1
            met = {}
            for index in range(first, bisect.bisect_left(starts, stop)):
                origin, end = starts[index], starts[index + 1]
                if origin < end:
                    met[index] = (max(start, origin) - origin, min(stop, end) - origin)
            indices.append(tuple(met))
            cuts.append(tuple(met.values()))
        return tuple(indices), tuple(cuts)

    def thin_pieces(self, meetings: Iterable[Meeting]) -> dict[Index, dict[Box, int]]:
        """Gives the pieces of each chunk that is to have a rim, with their volumes."""
        sizes = self.array.chunks
        least = LEAST_BYTES_WITH_RIM // self.dtype.itemsize
        whole = functools.cache(
            lambda index: math.prod(map(operator.getitem, sizes, index))
        )
        volume_of = functools.cache(volume)
        thin: dict[Index, dict[Box, int]] = collections.defaultdict(dict)
        for meeting in meetings:
            for index, part in pieces_of(*meeting):
                size, own = whole(index), volume_of(part)
                if size >= least and own <= THIN_PIECE * size:
                    thin[index][part] = own
        return {
            index: parts
            for index, parts in thin.items()
            if sum(parts.values()) <= THIN_RIM * whole(index)
        }


def pieces_of(
    indices: tuple[Index, ...], cuts: tuple[Cut, ...]
) -> Iterator[tuple[Index, Box]]:
    """Gives the index of each chunk of a `Meeting`, and the box that is taken of it."""
    return zip(itertools.product(*indices), itertools.product(*cuts), strict=True)
