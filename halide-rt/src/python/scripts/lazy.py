"""Pipelines on Dask arrays: the graph of a call, and its tasks.

Each chunk of an output is one task. The pipeline's `required` says which box of each
input that chunk needs, and the task depends on just the chunks that meet the box. With
chunks of 100 and a blur of radius 4, along one axis:

    the output's chunk   [100, 200)
    required gives       [96, 204)
    which meets chunks   0, 1 and 2, of which it takes [96, 100), all, and [0, 4)

The task copies those pieces into one array, and passes it as a tile of the whole.

It would be wasteful to send a large chunk to another worker, or to keep it in memory,
for the sake of 4 rows. So one more task copies all the thin pieces that are wanted of
such a chunk, as its *rim*. The task above would then take chunk 1 itself, and the rims
of chunks 0 and 2.
"""

import bisect
import collections
import functools
import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# The most that one task may need of its inputs, unless another limit is given.
MEMORY_LIMIT = "1 GiB"
# Tiles that need the same box of more chunks than this share a task that gathers it.
# Otherwise, where a pipeline reads whole rows or a whole image, the graph's edges would
# grow faster than its chunks.
MOST_REPEATED_CHUNKS = 64
# A smaller chunk has no rim, as it is sent in about the time that one more task costs.
LEAST_BYTES_WITH_RIM = 1 << 20
# The most of its chunk that one piece of a rim may be, and that all together may.
THIN_PIECE = 1 / 4
THIN_RIM = 1 / 2
# The largest box whose memory a thread keeps for its next task. New memory can take
# longer to fault in than a pipeline takes to run.
MOST_KEPT_BYTES = 32 << 20

# A start and a stop for each axis. Like a `Window`, it has no axis for channels.
Box = tuple[tuple[int, int], ...]
# A box, and the lengths of the image that it lies in.
Window = tuple[Box, tuple[int, ...]]
Chunks = tuple[tuple[int, ...], ...]
Index = tuple[int, ...]
# The box of each output that each task computes, by the task's index.
Tiles = dict[Index, tuple[Box, ...]]
# Along one axis, the start and the stop that a box takes of each chunk that it meets.
Cut = tuple[tuple[int, int], ...]
# For each axis, the indices of the chunks that a box meets. Then its cut on each axis.
Meeting = tuple[tuple[Index, ...], tuple[Cut, ...]]
# A box's cuts, or None if it is gathered already, and references to what it comes from.
Supply = tuple[tuple[Cut, ...] | None, tuple[Any, ...]]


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


class Output(NamedTuple):
    # Among the pipeline's results.
    place: int
    shape: list[int]
    rank: int
    dtype: str

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(self.shape[: self.rank])


class Graph:
    """The tasks of one call."""

    def __init__(
        self,
        function: Any,
        keywords: dict[str, object],
        inputs: list[Input],
        outputs: list[Output],
        required: Callable[[list[Window]], list[list[tuple[int, int]]]],
        memory_limit: int,
    ) -> None:
        self.function = function
        self.keywords = keywords
        self.inputs = inputs
        self.outputs = outputs
        self.required = required
        self.memory_limit = memory_limit

    def tiled(self, members: list[Output], grid: Chunks) -> dict[int, object]:
        """Gives some outputs with equal chunks. Their tasks skip the others."""
        tiles = {
            index: tuple(
                box if each in members else empty_box(each.rank)
                for each in self.outputs
            )
            for index, box in boxes_of(grid)
        }
        if len(members) > 1:
            graph, name = self.layer(tiles, None, grid)
            return {
                each.place: pick_array(graph, name, tiles, each, grid)
                for each in members
            }
        (output,) = members
        on_channels = (0,) * (len(output.shape) - output.rank)
        tiles = {index + on_channels: boxes for index, boxes in tiles.items()}
        graph, name = self.layer(tiles, output.place, grid)
        return {output.place: lazy_array(graph, name, output, grid)}

    def at_once(self, count: int) -> dict[int, object]:
        """Gives all the results from one task. A value or a list is a `Delayed`."""
        from dask.delayed import Delayed

        tiles: Tiles = {(0,): tuple(whole_box(each.lengths) for each in self.outputs)}
        graph, name = self.layer(tiles, None, ())
        results = Delayed((name, 0), graph, layer=name)
        picked: dict[int, object] = {place: results[place] for place in range(count)}
        for output in self.outputs:
            grid = tuple((length,) for length in output.lengths)
            picked[output.place] = pick_array(graph, name, tiles, output, grid)
        return picked

    def layer(self, tiles: Tiles, result: int | None, grid: Chunks) -> tuple[Any, str]:
        """Gives a graph with a task for each tile, and the name of those tasks."""
        from dask.base import tokenize
        from dask.highlevelgraph import HighLevelGraph
        from dask.task_spec import Task

        keys = [each.key for each in self.inputs]
        facts = (
            self.function.__module__,
            repr(self.keywords),
            keys,
            self.outputs,
            result,
            grid,
        )
        name = f"{self.function.__name__}-{tokenize(facts)}"
        windows = {index: self.windows(boxes) for index, boxes in tiles.items()}
        tasks: dict[Any, object] = {}
        supplies = []
        for place, each in enumerate(self.inputs):
            uses = collections.Counter(own[place][0] for own in windows.values())
            supplies.append(each.supply(uses, f"{each.name}-{name}", tasks))
        common = Common(
            self.function,
            self.keywords,
            [(each.name, each.dtype) for each in self.inputs],
            [each.shape[each.rank :] for each in self.outputs],
            result,
        )
        for index, own in windows.items():
            found = [
                supply[box] for supply, (box, _) in zip(supplies, own, strict=False)
            ]
            tile = Tile(common, tuple(cuts for cuts, _ in found), own)
            sources = itertools.chain.from_iterable(sources for _, sources in found)
            key = (name, *index)
            tasks[key] = Task(key, tile, *sources)
        arrays = [each.array for each in self.inputs]
        return HighLevelGraph.from_collections(name, tasks, dependencies=arrays), name

    def windows(self, boxes: Sequence[Box]) -> tuple[Window, ...]:
        """From a box of each output, gives the window of each input and each output."""
        outputs = [
            (box, each.lengths) for box, each in zip(boxes, self.outputs, strict=True)
        ]
        wholes = [(each.whole, each.lengths) for each in self.inputs]
        found = zip(self.inputs, self.required(wholes + outputs), strict=True)
        needed = [each.checked(tuple(box)) for each, box in found]
        sizes = [
            each.bytes_in(box) for each, box in zip(self.inputs, needed, strict=True)
        ]
        if sum(sizes) > self.memory_limit:
            largest = sizes.index(max(sizes))
            raise ValueError(
                self.too_much(self.inputs[largest], needed[largest], sum(sizes))
            )
        inputs = [
            (box, each.lengths) for box, each in zip(needed, self.inputs, strict=True)
        ]
        return (*inputs, *outputs)

    def too_much(self, largest: Input, box: Box, size: int) -> str:
        from dask.utils import format_bytes

        if box == largest.whole:
            part, advice = "the whole", "Raise that, if a worker has the memory"
        else:
            part, advice = box_text(box), "Pass smaller `chunks`, or raise the limit"
        return (
            f"one task of {self.function.__name__} needs {part} of `{largest.name}`, "
            f"and so {format_bytes(size)} of input, which is more than the "
            f"`memory_limit` of {format_bytes(self.memory_limit)}. {advice}"
        )


def build(
    function: Any,
    keywords: dict[str, object],
    inputs: list[tuple[str, Any, int]],
    outputs: list[tuple[int, list[int], int, str]],
    result_count: int,
    required: Callable[[list[Window]], list[list[tuple[int, int]]]],
    chunks: Any,
    memory_limit: int | str | None,
) -> list[object]:
    """Gives each result of a call, with nothing computed."""
    graph = Graph(
        function,
        keywords,
        [Input(*each) for each in inputs],
        [Output(*each) for each in outputs],
        required,
        limit_in_bytes(memory_limit),
    )
    if result_count > len(outputs):
        if chunks is not None:
            raise TypeError(
                "`chunks` must be None, as a value or a list is computed by one task"
            )
        results = graph.at_once(result_count)
    else:
        # Outputs with the same chunks are computed together, as they may share stages.
        groups = collections.defaultdict(list)
        for output in graph.outputs:
            groups[grid_of(output, graph.inputs, chunks)].append(output)
        results = {}
        for grid, members in groups.items():
            results |= graph.tiled(members, grid)
    return [results[place] for place in range(result_count)]


def limit_in_bytes(given: int | str | None) -> int:
    import dask.config
    from dask.utils import parse_bytes

    limit = (
        dask.config.get("halide.memory-limit", MEMORY_LIMIT) if given is None else given
    )
    try:
        return parse_bytes(limit)
    except (AttributeError, OverflowError, ValueError):
        raise ValueError(
            "`memory_limit` must be a number of bytes or a size such as '2 GiB', "
            f"but is {limit!r}"
        ) from None


def grid_of(output: Output, inputs: list[Input], chunks: Any) -> Chunks:
    """Gives an output's chunks along its dimensions. Its channels are never divided."""
    from dask.array.core import normalize_chunks

    if chunks is None:
        chunks = usual_chunks(output, inputs)
    elif isinstance(chunks, tuple | list) and len(chunks) == len(output.shape):
        chunks = chunks[: output.rank]
    element = np.dtype((output.dtype, tuple(output.shape[output.rank :])))
    try:
        grid: Chunks = normalize_chunks(
            chunks, output.lengths, dtype=f"V{element.itemsize}"
        )
    except (ArithmeticError, TypeError, ValueError) as error:
        message = f"`chunks` must divide the shape {output.lengths}, but is {chunks!r}"
        raise ValueError(f"{message}: {error}") from error
    return grid


def usual_chunks(output: Output, inputs: list[Input]) -> Any:
    """Follows the first Dask input of the output's rank.

    A shorter axis keeps its number of chunks and a longer one their size, so that a
    task of a resize neither reads nor writes much more than one input chunk.
    """
    for each in inputs:
        if each.is_lazy and len(each.lengths) == output.rank:
            axes = zip(each.array.chunks, each.lengths, output.lengths, strict=False)
            return tuple(
                sizes
                if new == old
                else max(1, -(-max(sizes) * min(new, old) // max(old, 1)))
                for sizes, old, new in axes
            )
    return "auto"


def lazy_array(graph: Any, name: str, output: Output, grid: Chunks) -> object:
    import dask.array

    chunks = grid + tuple((length,) for length in output.shape[output.rank :])
    meta = np.empty((0,) * len(chunks), output.dtype)
    return dask.array.Array(graph, name, chunks, meta=meta)


def pick_array(
    graph: Any, name: str, tiles: Tiles, output: Output, grid: Chunks
) -> object:
    """Gives one output, from tasks that each give a list of all the results."""
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    own = f"output-{output.place}-{name}"
    on_channels = (0,) * (len(output.shape) - output.rank)
    tasks = {}
    for tile, (index, _) in zip(tiles, boxes_of(grid), strict=True):
        key = (own, *index, *on_channels)
        tasks[key] = Task(key, operator.getitem, TaskRef((name, *tile)), output.place)
    graph = HighLevelGraph(
        {**graph.layers, own: tasks}, {**graph.dependencies, own: {name}}
    )
    return lazy_array(graph, own, output, grid)


def boxes_of(grid: Chunks) -> Iterator[tuple[Index, Box]]:
    """Gives each chunk's index and box."""
    indices = itertools.product(*(range(len(sizes)) for sizes in grid))
    ranges = (itertools.pairwise([0, *itertools.accumulate(sizes)]) for sizes in grid)
    return zip(indices, itertools.product(*ranges), strict=True)


def pieces_of(
    indices: tuple[Index, ...], cuts: tuple[Cut, ...]
) -> Iterator[tuple[Index, Box]]:
    """Gives the index of each chunk of a `Meeting`, and the box that is taken of it."""
    return zip(itertools.product(*indices), itertools.product(*cuts), strict=True)


def volume(box: Box) -> int:
    return math.prod(stop - start for start, stop in box)


def whole_box(lengths: Sequence[int]) -> Box:
    return tuple((0, length) for length in lengths)


def empty_box(rank: int) -> Box:
    return ((0, 0),) * rank


def box_text(box: Box) -> str:
    return "[" + ", ".join(f"{start}:{stop}" for start, stop in box) + "]"
