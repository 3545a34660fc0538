"""Runs the blocks of a segmentation on a dask scheduler."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.dask_imports import DataNode, Delayed, HighLevelGraph, Task, TaskRef
from zarramid._base.indexing import Spans
from zarramid._base.per_process import PerProcess
from zarramid._base.types import Scheduler
from zarramid._ops.block_function import BlockCaller
from zarramid._ops.dask_steps import read_tasks
from zarramid._ops.steps import select
from zarramid._pyramid.dask_runner import DaskRunner
from zarramid._workflows.jobs import Options


class SegmentScheduler:
    """The engine calls this for each image. `pixels_of` gives what the function sees of an image."""

    def __init__(
        self,
        caller: BlockCaller,
        pixels_of: Callable[[_core.Address], Any],
        scheduler: Scheduler | None,
        options: Options,
    ) -> None:
        self._caller, self._pixels_of, self._options = PerProcess("function", caller), pixels_of, options
        self.runner = DaskRunner(scheduler, options["threads"])

    def __call__(
        self,
        image: tuple[_core.Address, str, list[int] | None],
        worker: _core.SegmentWorker,
        blocks: Sequence[tuple[int, Spans]],
    ) -> None:
        (address, axes, channels), name = image, f"zarramid-segment-{uuid.uuid4().hex}"
        chosen: dict[str, Any] = {} if channels is None else {"c": channels}
        source = select(self._pixels_of(address), axes=axes, **chosen)._input
        reads = [((f"{name}-pixels", number), 0, spans) for number, spans in blocks]
        tasks, steps = read_tasks([source], reads, self._options)
        shared = f"{name}-function"
        layer: dict[Any, Any] = {shared: DataNode(shared, (self._caller, PerProcess("segmentation", worker)))}
        for (number, _), read in zip(blocks, tasks, strict=True):
            layer[read.key] = read
            layer[name, number] = Task((name, number), _segment, TaskRef(shared), number, TaskRef(read.key))
        layer[name] = Task(name, _nothing, *(TaskRef((name, number)) for number, _ in blocks))
        work = Delayed(name, HighLevelGraph.from_collections(name, layer, [steps]))
        self.runner.compute(work, lambda *_: _core.SegmentWorker.check_stopped())


def _segment(
    shared: tuple[PerProcess[BlockCaller], PerProcess[_core.SegmentWorker]], number: int, pixels: NDArray[Any]
) -> None:
    shared[1].value.run(shared[0].value, number, pixels)


def _nothing(*_: object) -> None:
    pass
