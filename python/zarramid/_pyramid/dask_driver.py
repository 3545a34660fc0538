"""Runs a write job on a dask scheduler, or returns it as a `Delayed`."""

import gc
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from zarramid import _core
from zarramid._base.dask_imports import Delayed, Task
from zarramid._base.types import Scheduler
from zarramid._formats.inputs import Input
from zarramid._ops.dask_steps import dask_arrays
from zarramid._pyramid.dask_graph import Graph
from zarramid._pyramid.dask_runner import PROGRESS_INTERVAL, DaskRunner
from zarramid._pyramid.dask_threads import BlockGraph

_FINISHED = "zarramid-finished-"

#: Jobs from `defer`, by address and by dask key. An entry lives as long as its graph.
_deferred: weakref.WeakValueDictionary[object, _core.DistributedJob] = weakref.WeakValueDictionary()


def without_steps(inputs: Sequence[Input], options: Mapping[str, Any]) -> list[Input]:
    """Gives the steps among `inputs` dask arrays as their pixels. `defer` and `run` take only such inputs."""
    steps = list(dict.fromkeys(given for given in inputs if given.is_step))
    arrays = dict(zip(steps, dask_arrays(steps, options) if steps else [], strict=True))
    return [replace(given, pixels=arrays[given]) if given.is_step else given for given in inputs]


def defer(
    job: _core.Job,
    inputs: Sequence[Input],
    monitor: _core.Monitor,
    finish: Callable[[_core.Address], object],
    after: Any,
) -> Delayed:
    """Returns the job as a `Delayed`, whose result is `finish(address)`.

    If `after` is a `Delayed`, the commit waits for it.
    """
    plan = job.distribute(_lengths(inputs), "later", monitor)
    if plan is None:
        key = f"{_FINISHED}{uuid.uuid4().hex}"
        return Delayed(key, {key: Task(key, finish, job.address)})
    with _paused_garbage_collector():
        graph = Graph(plan, inputs, has_begun=False, may_recompute=True)
    delayed = graph.delayed(
        _commit, graph.plan, graph.outcome, finish, after=[] if after is None else [after]
    )
    _deferred[plan.address] = _deferred[delayed.key] = plan
    return delayed


def unless_finished(image: Any) -> Any:
    """Computes the `Delayed` of a resumed job that was already finished. Returns other values unchanged."""
    is_finished = isinstance(image, Delayed) and str(image.key).startswith(_FINISHED)
    return image.compute(scheduler="synchronous") if is_finished else image


def deferred(image: object) -> _core.DistributedJob | None:
    """The job that `defer` made for this address or `Delayed`, if there is one."""
    return _deferred.get(image.key if isinstance(image, Delayed) else image)


def run(
    job: _core.Job,
    inputs: Sequence[Input],
    monitor: _core.Monitor,
    *,
    scheduler: Scheduler | None,
    threads: int | None,
    reports: bool,
) -> None:
    """Runs the job's tasks on `scheduler`. This process holds the lock, and commits at the end."""
    runner = DaskRunner(scheduler, threads)
    # A resume may compute two blocks, to compare them with what is stored.
    with runner.as_default():
        plan = job.distribute(_lengths(inputs), "here" if runner.is_in_process else "elsewhere", monitor)
    if plan is None:
        return
    try:
        poller = _ProgressPoller(plan, monitor) if reports else None
        with _paused_garbage_collector() as resume:
            if runner.is_in_process:
                # The scheduler prepares the graph too, and then calls the second of a tuple of callbacks.
                blocks = BlockGraph(plan, inputs)
                result = runner.compute(
                    blocks.outcome, poller, blocks.callbacks, (None, resume, None, None, None)
                )
            else:
                graph = Graph(plan, inputs, has_begun=True, may_recompute=runner.may_recompute)
                resume()
                result = runner.compute(graph.delayed(str, graph.outcome), poller)
        plan.finish(result)
    except BaseException as error:
        # Report the original error. If the cleanup fails too, an unfinished write stays on disk.
        with suppress(OSError):
            if plan.abandon():
                error.add_note(
                    f"{plan.address}: the finished part is kept. Run it again with resume to continue"
                )
        if not runner.is_in_process and (cause := _unpicklable(error, inputs)):
            raise TypeError(
                f"the source can't be pickled for the workers: {cause}. Open files, locks and models inside "
                'the function that computes a block, or set scheduler="threads"'
            ) from error
        raise
    if poller:
        poller.end()


@contextmanager
def _paused_garbage_collector() -> Iterator[Callable[..., None]]:
    """Yields a function that ends the pause early. The collector doubles the time to build a graph."""
    was_enabled = gc.isenabled()

    def resume(*_: object) -> None:
        if was_enabled:
            gc.enable()

    gc.disable()
    try:
        yield resume
    finally:
        resume()


class _ProgressPoller:
    """Reports progress when called. It skips calls, so that polling takes at most 5% of the time."""

    def __init__(self, plan: _core.DistributedJob, monitor: _core.Monitor) -> None:
        self._spread, self._monitor, self._next = plan, monitor, 0.0
        self()

    def __call__(self, *_: object) -> None:
        if (start := time.monotonic()) >= self._next:
            done, self._total = self._spread.progress()
            self._next = start + max(PROGRESS_INTERVAL, 20 * (time.monotonic() - start))
            self._monitor.report(done, self._total)

    def end(self) -> None:
        self._monitor.report(self._total, self._total)


def _unpicklable(error: BaseException, inputs: Sequence[Input]) -> Exception | None:
    """The exception from pickling the sources, if `error` looks like a pickling failure."""
    import cloudpickle

    if any(word in str(error).lower() for word in ("pickl", "serializ")):
        try:
            cloudpickle.dumps([given.pixels for given in inputs], protocol=5, buffer_callback=lambda _: None)
        except Exception as cause:
            return cause
    return None


def _lengths(inputs: Sequence[Input]) -> list[Sequence[Sequence[int]] | None]:
    return [given.pixels.chunks if given.is_dask else None for given in inputs]


def _commit(
    plan: _core.DistributedJob, outcome: str, finish: Callable[[_core.Address], object], *_: object
) -> object:
    plan.finish(outcome)
    return finish(plan.address)
