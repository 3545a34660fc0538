"""What has to be known of optional libraries."""

import sys


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether `value` is of a class of an optional library, which is never imported just to find out."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def is_dask(array: object) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "numblocks")
