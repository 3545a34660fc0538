"""Builds the dask graph of a write for any scheduler: the engine's tasks on top of the sources'.

A task passes the pixels that it can't store yet to later tasks as fragments (`_core.Fragment`). A barrier is
a task that does nothing, and exists to control the order in which dask runs the others.
"""

import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import getitem
from typing import Any, TypeAlias

import numpy as np

from zarramid import _core
from zarramid._base.dask_imports import DataNode, Delayed, HighLevelGraph, Task, TaskRef, flatten
from zarramid._base.indexing import Spans, slices
from zarramid._formats.inputs import Input
from zarramid._ops.block_function import checked_block

TaskId: TypeAlias = tuple[int, int, int, int]
Fragments: TypeAlias = _core.Fragment | list[_core.Fragment]

_KINDS = ("store", "gather", "shard")
# Tasks per barrier, and barriers per chain. Dask would be slow to order one long chain.
_PER_BARRIER = 4
_PER_CHAIN = 32
# Gives the barriers top priority: no block has as many as 2 ** this other paths to the final task.
_DOUBLINGS = 12


class Graph:
    """The tasks that store all pixels. `outcome` refers to the result that the commit needs."""

    def __init__(
        self, plan: _core.DistributedJob, inputs: Sequence[Input], *, has_begun: bool, may_recompute: bool
    ) -> None:
        self._token, self._inputs, self._names = uuid.uuid4().hex, inputs, block_names(inputs)
        self._layer: dict[Any, Any] = {}
        self._readers: dict[int, TaskRef] = {}
        self.plan = self._data("plan", plan) if not has_begun else None
        worker = self._data("worker", plan.begin()) if has_begun else self.add("begin", _begin, self.plan)

        inbound: defaultdict[TaskId, list[TaskRef]] = defaultdict(list)
        finals, ranked = [], []
        image_blocks = _ImageBlocks(inputs if may_recompute else ())
        for task, block, receivers, rank in plan.tasks():
            work, arguments = (
                (_gather, inbound.pop(task, [])) if block is None else self._block(task[0], *block)
            )
            if block is not None and (matching := image_blocks.matching(task, *block)):
                image_task, index = matching
                work = _confirm_and_store
                arguments += [image_task, TaskRef((self._names[0], *index))]
            done = self.add(_KINDS[task[1]], work, worker, task, tuple(receivers), *arguments)
            for number, receiver in enumerate(receivers):
                # Each fragment gets its own key, so that dask can send and free it separately.
                inbound[receiver].append(
                    self.add("fragment", getitem, done, number) if receivers[1:] else done
                )
            if not receivers:
                finals.append(done)
            if rank is not None:
                ranked.append((rank, self.add("stored", _nothing, done) if receivers else done))

        while len(finals) > _PER_CHAIN:
            finals = [self.add("sum", _sum, *group) for group in _groups(finals, _PER_CHAIN)]
        barrier = self._prioritize([done for _, done in sorted(ranked, key=lambda pair: pair[0])])
        self.outcome = self.add("conclude", _conclude, worker, barrier, *finals)

    def add(self, name: str, function: Callable[..., object], *arguments: object) -> TaskRef:
        key = self._key(name)
        self._layer[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def delayed(
        self, function: Callable[..., object], *arguments: object, after: Sequence[Any] = ()
    ) -> Delayed:
        """Adds a final task that calls `function` with `arguments` and the results of `after`."""
        key = f"zarramid-write-{self._token}"
        self._layer[key] = Task(key, function, *arguments, *(TaskRef(other.key) for other in after))
        lazy = [given.pixels for given in self._inputs if given.is_dask]
        return Delayed(key, HighLevelGraph.from_collections(key, self._layer, dependencies=[*lazy, *after]))

    def _key(self, name: str) -> tuple[str, int]:
        return sys.intern(f"zarramid-{name}-{self._token}"), len(self._layer)

    def _data(self, name: str, value: object) -> TaskRef:
        key = self._key(name)
        self._layer[key] = DataNode(key, value)
        return TaskRef(key)

    def _block(
        self, output: int, index: Sequence[int], spans: Spans
    ) -> tuple[Callable[..., Fragments], list[Any]]:
        """The task function that stores a block, and the arguments that supply the block."""
        given = self._inputs[output]
        if given.is_dask:
            return _store, [TaskRef((self._names[output], *index))]
        if isinstance(given.pixels, np.ndarray):
            return _store, [np.asarray(given.pixels[slices(spans)])]
        if output not in self._readers:
            self._readers[output] = self._data("source", given.pixels)
        return _read_and_store, [self._readers[output]]

    def _prioritize(self, tasks: list[TaskRef]) -> TaskRef:
        """Makes dask run `tasks` in order. By default it would start on many planes at once.

        Dask starts with the dependency that has the most tasks behind it, counted once per path. In a chain
        of barriers, that is the previous barrier.
        """
        chains = [
            self._chain(_groups(part, _PER_BARRIER)) for part in _groups(tasks, _PER_BARRIER * _PER_CHAIN)
        ]
        while len(chains) > 1:
            parts = _groups(chains, _PER_CHAIN)
            chains = [
                self._chain(_groups([self._multiply_paths(first, 4), *rest], 1)) for first, *rest in parts
            ]
        return self._multiply_paths(chains[0], _DOUBLINGS if tasks[1:] else 0)

    def _chain(self, groups: Iterator[list[TaskRef]]) -> TaskRef:
        last: list[TaskRef] = []
        for group in groups:
            last = [self.add("barrier", _nothing, *last, *group)]
        return last[0]

    def _multiply_paths(self, task: TaskRef, doublings: int) -> TaskRef:
        for _ in range(doublings):
            task = self.add("barrier", _nothing, task, self.add("barrier", _nothing, task))
        return task


class _ImageBlocks:
    """Matches label blocks with image blocks, if the labels and the image share part of a dask graph."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        layers = [_layers(given) for given in inputs]
        self._outputs = {output for output, own in enumerate(layers) if output and own & layers[0]}
        self._blocks: defaultdict[Any, list[tuple[TaskId, Sequence[int]]]] = defaultdict(list)

    def matching(
        self, task: TaskId, index: Sequence[int], spans: Spans
    ) -> tuple[TaskId, Sequence[int]] | None:
        """The image block at the position of a label block. Call it for all the image's blocks first."""
        if task[0] in self._outputs:
            return next(iter(self._blocks.get(tuple(spans), ())), None)
        if task[0] == 0 and self._outputs:
            # The labels may lack the channel axis, which can be any axis here.
            for place in {tuple(spans), *((*spans[:n], *spans[n + 1 :]) for n in range(len(spans)))}:
                self._blocks[place].append((task, index))
        return None


def block_names(inputs: Sequence[Input]) -> dict[int, str]:
    """The first part of the keys of each dask input. With dask's query planning, that is not `array.name`."""
    return {n: next(flatten(it.pixels.__dask_keys__()))[0] for n, it in enumerate(inputs) if it.is_dask}


def _layers(given: Input) -> set[object]:
    if not given.is_dask:
        return set()
    # A graph without layers can't be inspected, so assume that such graphs share tasks.
    return set(getattr(given.pixels.__dask_graph__(), "layers", [None]))


def _groups(tasks: list[TaskRef], size: int) -> Iterator[list[TaskRef]]:
    return (tasks[start : start + size] for start in range(0, len(tasks), size))


def _begin(plan: _core.DistributedJob) -> _core.Worker:
    return plan.begin()


def _store(worker: _core.Worker, task: TaskId, receivers: Sequence[TaskId], block: Any) -> Fragments:
    return _unwrapped(worker.run(task, receivers, checked_block(block, worker.spans(task)), []))


def _confirm_and_store(
    worker: _core.Worker,
    task: TaskId,
    receivers: Sequence[TaskId],
    block: Any,
    image_task: TaskId,
    image_block: Any,
) -> Fragments:
    worker.confirm(image_task, checked_block(image_block, worker.spans(image_task)))
    return _store(worker, task, receivers, block)


def _read_and_store(
    worker: _core.Worker, task: TaskId, receivers: Sequence[TaskId], read: Callable[[Spans], Any]
) -> Fragments:
    return _store(worker, task, receivers, read(worker.spans(task)))


def _gather(
    worker: _core.Worker, task: TaskId, receivers: Sequence[TaskId], *fragments: _core.Fragment
) -> Fragments:
    return _unwrapped(worker.run(task, receivers, None, fragments))


def _unwrapped(fragments: list[_core.Fragment]) -> Fragments:
    return fragments if fragments[1:] else fragments[0]


def _sum(*fragments: _core.Fragment) -> _core.Fragment:
    return _core.Fragment.sum(fragments)


def _conclude(worker: _core.Worker, _barrier: None, *fragments: _core.Fragment) -> str:
    return worker.conclude(_sum(*fragments))


def _nothing(*_: object) -> None:
    pass
