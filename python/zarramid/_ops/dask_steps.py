"""Builds the dask graph of lazy steps: a task for each block of each step, as the engine plans them.

A task returns a parcel (`_core.Parcel`) for each task that needs some of its pixels.
"""

import itertools
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import getitem
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.dask_imports import DataNode, Delayed, HighLevelGraph, Task, TaskRef, flatten
from zarramid._base.indexing import Spans
from zarramid._base.per_process import PerProcess
from zarramid._formats.array_info import block_spans
from zarramid._formats.inputs import Input, described_input, with_all_inputs
from zarramid._ops.block_function import checked_block

if TYPE_CHECKING:
    import dask.array

#: For each input, a function that makes it from the earlier ones with these numbers.
_Recipe = list[tuple[Callable[..., Input], list[int]]]


def read_tasks(
    roots: Sequence[Input], reads: Sequence[tuple[Any, int, Spans]], options: Mapping[str, Any] | None
) -> tuple[list[Task], Any]:
    """Returns a task for each of `reads` that gives it as a numpy array, and a `Delayed` of their graph.

    A read has the key for its task, the number of a root, and its spans. `memory` and `temp_dir` in `options`
    limit the parcels in this process.
    """
    everything, name = with_all_inputs(roots), f"zarramid-step-{uuid.uuid4().hex}"
    external = [given for given in everything if given.is_dask]
    limits = {key: (options or {}).get(key) for key in ("memory", "temp_dir")}
    pipeline = _core.Pipeline([root.source for root in roots], limits)
    numbers = {given: number for number, given in enumerate(everything)}
    recipe: _Recipe = [(_remake_in_worker(own), [numbers[it] for it in own.inputs]) for own in everything]
    shared = PerProcess("pipeline", pipeline, partial(_rebuild, recipe, [numbers[root] for root in roots]))
    layer: dict[Any, Any] = {name: DataNode(name, shared)}
    planned = pipeline.plan([(root, spans) for _, root, spans in reads], [given.source for given in external])
    blocks, tasks = [_block_finder(given.pixels) for given in external], []
    dtypes = [root.source.array().dtype for root in roots]

    def parcel(task: int, index: int) -> TaskRef:
        return TaskRef((name, task) if planned[task][2] == 1 else (f"{name}-parcel", task, index))

    for number, (work, needs, count, block) in enumerate(planned):
        parcels = [parcel(*need) for need in needs]
        if number < len(reads):
            key, root, spans = reads[number]
            shape = tuple(stop - start for start, stop in spans)
            tasks.append(Task(key, _read, TaskRef(name), work, shape, dtypes[root], *parcels))
            continue
        given = (None, None) if block is None else (block[1], blocks[block[0]](block[1]))
        layer[name, number] = Task((name, number), _run, TaskRef(name), work, *given, *parcels)
        # Each parcel gets its own key, so that dask can send and free it separately.
        for index in range(count if count > 1 else 0):
            key = parcel(number, index).key
            layer[key] = Task(key, getitem, TaskRef((name, number)), index)
    return tasks, Delayed(
        name, HighLevelGraph.from_collections(name, layer, [given.pixels for given in external])
    )


def dask_arrays(roots: Sequence[Input], options: Mapping[str, Any] | None) -> list["dask.array.Array"]:
    """Returns each of `roots` as a dask array. They share the tasks of the steps that they have in common."""
    from dask.array.core import Array

    names = [f"zarramid-lazy-{uuid.uuid4().hex}" for _ in roots]
    chunks = [_core.Tiling.of(root.source, None, None, 0).lengths() or [] for root in roots]
    reads = [
        ((names[root], *(index for index, _ in block)), root, [span for _, span in block])
        for root, lengths in enumerate(chunks)
        for block in itertools.product(*map(enumerate, block_spans(lengths)))
    ]
    tasks, shared = read_tasks(roots, reads, options)
    layers: list[dict[Any, Task]] = [{} for _ in roots]
    for (key, root, _), task in zip(reads, tasks, strict=True):
        layers[root][key] = task
    return [
        Array(
            HighLevelGraph.from_collections(name, layer, [shared]),
            name,
            tuple(map(tuple, lengths)),
            meta=np.empty((0,) * len(lengths), root.source.array().dtype),
        )
        for root, name, layer, lengths in zip(roots, names, layers, chunks, strict=True)
    ]


def _block_finder(array: Any) -> Callable[[Spans], TaskRef]:
    """A function that finds the block of a dask array by its spans."""
    # With dask's query planning, an array's keys don't start with `array.name`.
    name = next(flatten(array.__dask_keys__()))[0]
    indices = [{span: index for index, span in enumerate(own)} for own in block_spans(array.chunks)]
    return lambda spans: TaskRef((name, *(own[span] for own, span in zip(indices, spans, strict=True))))


def _remake_in_worker(given: Input) -> Callable[..., Input]:
    # Dask gives the blocks of its own arrays, so the workers need only their description.
    return partial(described_input, None, given.info) if given.is_dask and given.info else given.remake


def _rebuild(recipe: _Recipe, roots: list[int]) -> _core.Pipeline:
    made: list[Input] = []
    for remake, inputs in recipe:
        made.append(remake(*(made[number] for number in inputs)))
    return _core.Pipeline([made[root].source for root in roots], None)


def _run(
    pipeline: PerProcess[_core.Pipeline], work: str, spans: Spans | None, block: Any, *parcels: _core.Parcel
) -> _core.Parcel | list[_core.Parcel]:
    made = pipeline.value.run(work, parcels, None if spans is None else (spans, checked_block(block, spans)))
    return made if made[1:] else made[0]


def _read(
    pipeline: PerProcess[_core.Pipeline],
    work: str,
    shape: tuple[int, ...],
    dtype: str,
    *parcels: _core.Parcel,
) -> NDArray[Any]:
    pipeline.value.read(work, parcels, out := np.empty(shape, dtype))
    return out
