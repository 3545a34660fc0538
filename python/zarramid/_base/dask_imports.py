"""Dask's names. The other modules import them from here, so that a missing dask always gives one message."""

try:
    from dask.core import flatten
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import DataNode, Task, TaskRef
except ModuleNotFoundError as error:
    raise ImportError(
        'scheduler=, compute=False, to_dask() and to_xarray() need dask. Run: pip install "zarramid[dask]"'
    ) from error

__all__ = ["DataNode", "Delayed", "HighLevelGraph", "Task", "TaskRef", "flatten"]
