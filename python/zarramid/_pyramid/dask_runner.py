"""Computes a graph on any dask scheduler, with progress reports."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

# This comes first, for its message if dask is missing.
from zarramid._base.dask_imports import Delayed

# isort: split
import dask
import dask.local
import dask.multiprocessing
import dask.threaded
from dask.base import compute, get_scheduler
from dask.callbacks import local_callbacks
from dask.system import CPU_COUNT

from zarramid._base.optional import is_instance
from zarramid._base.types import Scheduler
from zarramid._ops.block_function import STOPPED

#: Seconds between two progress reports.
PROGRESS_INTERVAL = 0.1


@contextmanager
def _seceded() -> Iterator[None]:
    """Inside a cluster task, releases the worker's thread so that the awaited tasks can use it."""
    from distributed import rejoin, secede
    from distributed.utils import thread_state

    is_task = getattr(thread_state, "key", None) is not None
    if is_task:
        secede()
    try:
        yield
    finally:
        if is_task:
            rejoin()


@contextmanager
def _stopping_calls() -> Iterator[None]:
    """After a failure, stops the tasks that wait to call a user's function. Dask would let them run."""
    token = STOPPED.set(stopped := threading.Event())
    try:
        yield
    finally:
        stopped.set()
        STOPPED.reset(token)


class DaskRunner:
    """Wraps a dask scheduler. For a local scheduler, `threads` is the number of workers."""

    def __init__(self, scheduler: Scheduler | None, threads: int | None) -> None:
        self._get, self.threads = get_scheduler(scheduler=scheduler) or dask.threaded.get, threads
        client = getattr(self._get, "__self__", None)
        self._client: Any = client if is_instance(client, "distributed", "Client") else None
        self._is_pool = self._get in (dask.threaded.get, dask.multiprocessing.get)
        #: Whether the tasks run in this process.
        self.is_in_process = self._get in (dask.threaded.get, dask.local.get_sync)
        #: Whether a block is computed again when a worker is lost.
        self.may_recompute = not self.is_in_process and self._get is not dask.multiprocessing.get
        #: The number of tasks that a local scheduler runs at once.
        self.workers: int = (
            (threads or dask.config.get("num_workers", None) or CPU_COUNT) if self._is_pool else 1
        )

    def as_default(self) -> AbstractContextManager[object]:
        """A context manager that makes this scheduler dask's default."""
        is_default = get_scheduler() in (self._get, None if self._get is dask.threaded.get else self._get)
        return nullcontext() if is_default else dask.config.set(scheduler=self._client or self._get)

    def threads_of_process(self, processes: int) -> int | None:
        """The number of threads for each of `processes` worker processes."""
        return max(1, self.workers // max(1, processes)) if self._is_pool else self.threads

    def compute(self, delayed: Delayed, poll: Callable[..., None] | None, *callbacks: object) -> Any:
        """Computes `delayed`, and calls `poll` regularly meanwhile. A cluster takes no `callbacks`."""
        if self._client is None:
            with self._locally(poll, *callbacks) as settings:
                return delayed.compute(**settings)
        if poll is None:
            return delayed.compute(scheduler=self._client)
        future = self._client.compute(delayed)
        try:
            with _seceded():
                while not future.done():
                    poll()
                    with suppress(TimeoutError):
                        future.exception(PROGRESS_INTERVAL)
            return future.result()
        finally:
            future.release()

    def compute_all(
        self, work: Sequence[tuple[Delayed, int]], report: Callable[[int, int], object]
    ) -> list[Any]:
        """Computes (task, size) pairs in one graph. Each finished task adds its size to the progress."""
        sizes, done = {delayed.key: size for delayed, size in work}, 0
        total, jobs = sum(sizes.values()), [delayed for delayed, _ in work]

        def finished(key: object, *_: object) -> None:
            nonlocal done
            if size := sizes.pop(key, 0):
                done += size
                report(done, total)

        if total:
            report(0, total)
        if self._client is None:
            with self._locally(finished) as settings:
                return list(compute(*jobs, optimize_graph=False, **settings))
        from distributed import as_completed

        futures = self._client.compute(jobs, optimize_graph=False) if jobs else []
        try:
            with _seceded():
                for future, _ in as_completed(futures, loop=self._client.loop, with_results=True):
                    finished(future.key)
            return list(self._client.gather(futures))
        finally:
            for future in futures:
                future.release()

    @contextmanager
    def _locally(
        self, after_task: Callable[..., None] | None, *callbacks: object
    ) -> Iterator[dict[str, Any]]:
        """Yields the keywords for a local scheduler. A computation within a task gets no callbacks."""
        settings: dict[str, Any] = {"scheduler": self._get}
        if self.threads and self._is_pool:
            settings["num_workers"] = self.threads
        if self._get is dask.multiprocessing.get:
            # By default, one process would take six blocks at a time while others have none.
            settings["chunksize"] = dask.config.get("chunksize", 1)
        with _stopping_calls(), local_callbacks() as active:
            if after_task or callbacks or active:
                settings["callbacks"] = [*active, *callbacks, (None, None, None, after_task, None)]
            yield settings
