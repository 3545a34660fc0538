"""Recognises objects of optional libraries without importing those libraries."""

import sys


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for the class `module.name`. False if the module has not been imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def is_dask(array: object) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "numblocks")
