"""Converts attributes to JSON text. The engine imports this module by name."""

import json
from collections.abc import Mapping

import numpy as np


def dumps(value: object) -> str:
    return json.dumps(value, allow_nan=False, default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} can't be stored as JSON. Convert it first")
