"""Runs the tasks of a measurement on a dask scheduler."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from zarramid import _core
from zarramid._base.dask_imports import Delayed, Task
from zarramid._base.per_process import PerProcess
from zarramid._base.types import Scheduler
from zarramid._pyramid.dask_runner import DaskRunner

_Callers = Sequence[tuple[str, Callable[..., Any]]]


class MeasureScheduler:
    """The engine calls this with some tasks, each with its size, and gets their results."""

    def __init__(
        self, extra: _Callers, scheduler: Scheduler, threads: int | None, monitor: _core.Monitor
    ) -> None:
        self._extra, self._runner, self._monitor = (
            PerProcess("extra", extra),
            DaskRunner(scheduler, threads),
            monitor,
        )

    def __call__(self, tasks: Sequence[tuple[str, int]]) -> list[bytes]:
        name, work = f"zarramid-measure-{uuid.uuid4().hex}", []
        for number, (packed, size) in enumerate(tasks):
            task = Task((name, number), _run, packed, self._extra)
            work.append((Delayed(task.key, {task.key: task}), size))
        return self._runner.compute_all(work, self._monitor.report)


def _run(task: str, extra: PerProcess[_Callers]) -> bytes:
    return _core.run_measure_task(task, extra.value)
