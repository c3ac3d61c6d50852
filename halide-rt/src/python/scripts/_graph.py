"""Pipelines on Dask arrays: the graph of a call.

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

import collections
import contextlib
import gc
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._boxes import Box, Chunks, Index, Window, box_text, boxes_of, empty_box, whole_box
from ._inputs import Input
from ._tasks import Common, Tile

# The most that one task may need of its inputs, unless another limit is given.
MEMORY_LIMIT = "1 GiB"
# The box of each output that each task computes, by the task's index.
Tiles = dict[Index, tuple[Box, ...]]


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


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A graph has no cycles to find, and looking would double the time to build it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@collector_paused()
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
