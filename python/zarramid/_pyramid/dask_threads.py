"""The dask graph of a write within this process, where the engine passes the fragments on by itself."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from zarramid import _core
from zarramid._base.dask_imports import DataNode, Delayed, HighLevelGraph, Task, TaskRef
from zarramid._base.indexing import slices
from zarramid._formats.inputs import Input
from zarramid._ops.block_function import checked_block
from zarramid._pyramid.dask_graph import block_names


class BlockGraph:
    """Computing `outcome` with `callbacks` stores all pixels, and gives the result that the commit needs."""

    def __init__(self, plan: _core.DistributedJob, inputs: Sequence[Input]) -> None:
        self._tasks, self._inputs, self._names = _core.BlockTasks(plan.begin()), inputs, block_names(inputs)
        self._name = f"zarramid-store-{uuid.uuid4().hex}"
        self._stores = [(self._name, number) for number in range(self._tasks.count)]
        self._ranks: dict[Any, int] = {}
        # `_add_stores` replaces this task. Until then it keeps dask from dropping the blocks, and its other
        # input from fusing a single one into it.
        blocks = (TaskRef(key) for _, number in self._stores if (key := self._block_key(number)))
        tasks = DataNode(f"{self._name}-tasks", self._tasks)
        layer = {tasks.key: tasks, self._name: Task(self._name, _conclude, tasks.ref(), *blocks)}
        lazy = [given.pixels for given in inputs if given.is_dask]
        self.outcome = Delayed(
            self._name, HighLevelGraph.from_collections(self._name, layer, dependencies=lazy)
        )

    @property
    def callbacks(self) -> tuple[Callable[..., None] | None, ...]:
        return self._add_stores, self._sort_first_tasks, None, self._after_task, None

    def _block_key(self, number: int) -> tuple[Any, ...] | None:
        output, index = self._tasks.block(number)
        return (self._names[output], *index) if index is not None and output in self._names else None

    def _add_stores(self, graph: dict[Any, Any]) -> None:
        """Makes a block's task store it too, unless others need the block. A task costs dask kilobytes."""
        del graph[self._name]
        # The user's callbacks may have replaced tasks with their results.
        shared = {key for task in graph.values() for key in getattr(task, "dependencies", ())}
        are_distinct = len(set(self._names.values())) == len(self._names)
        for store in self._stores:
            number = store[1]
            if key := self._block_key(number):
                block = graph.pop(key) if are_distinct and key not in shared else TaskRef(key)
                graph[store] = Task(store, _store, self._tasks, number, block)
            else:
                graph[store] = Task(store, self._read_and_store, number)
        graph[self._name] = Task(self._name, _conclude, self._tasks, *map(TaskRef, self._stores))

    def _read_and_store(self, number: int) -> None:
        output, index = self._tasks.block(number)
        if index is None:
            return self._tasks.store(number, None)
        pixels, spans = self._inputs[output].pixels, self._tasks.spans(number)
        return _store(
            self._tasks, number, pixels[slices(spans)] if isinstance(pixels, np.ndarray) else pixels(spans)
        )

    def _sort_first_tasks(self, _graph: object, state: dict[str, Any]) -> None:
        """Makes dask store the blocks in order. By default it would start on many planes at once."""
        self._ranks = _ranks(self._stores, state["dependencies"])
        self._sort(state["ready"], len(state["ready"]))

    def _after_task(
        self, key: Any, _result: object, _graph: object, state: dict[str, Any], _: object
    ) -> None:
        if (count := len(state["dependents"][key])) > 1:
            self._sort(state["ready"], count)

    def _sort(self, ready: list[Any], count: int) -> None:
        """Sorts the last tasks that are ready. Dask takes its next task from the end."""
        ready[-count:] = sorted(ready[-count:], key=lambda key: -self._ranks.get(key, len(self._ranks)))


def _ranks(tasks: Iterable[Any], dependencies: dict[Any, set[Any]]) -> dict[Any, int]:
    """Ranks `tasks` and all that they need by the first of `tasks` that needs them."""
    ranks: dict[Any, int] = {}
    for rank, task in enumerate(tasks):
        pending = [task]
        while pending:
            if (key := pending.pop()) not in ranks:
                ranks[key] = rank
                pending.extend(dependencies[key])
    return ranks


def _store(tasks: _core.BlockTasks, number: int, block: Any) -> None:
    tasks.store(number, checked_block(block, tasks.spans(number)))


def _conclude(tasks: _core.BlockTasks, *_: None) -> str:
    return tasks.conclude()
