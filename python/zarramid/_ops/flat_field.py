"""Flat fields and backgrounds, converted for the engine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from zarramid import _core
from zarramid._base.types import Background, SourceLike
from zarramid._formats.inputs import as_input, portable
from zarramid._storage.addresses import is_path


@dataclass(frozen=True)
class FlatFields:
    """Flat fields and backgrounds by channel name, in a picklable form."""

    flats: dict[str, Any]
    darks: dict[str | None, Any]

    @classmethod
    def of(cls, flatfield: Mapping[str, SourceLike], background: Background) -> Self:
        if not isinstance(flatfield, Mapping) or not all(isinstance(name, str) for name in flatfield):
            raise TypeError('flat fields are given by channel name, as in flatfield={"DAPI": "dapi.png"}')
        darks: Any = background if isinstance(background, Mapping) else {None: background}
        return cls(
            {name: _load_frame(flat) for name, flat in flatfield.items()},
            {name: float(dark) if is_scalar(dark) else _load_frame(dark) for name, dark in darks.items()},
        )

    @classmethod
    def if_given(cls, flatfield: Mapping[str, SourceLike] | None, background: Background) -> Self | None:
        if flatfield is None and not (is_scalar(background) and background == 0):
            raise ValueError("background is part of a correction. Give flatfield too, or leave it out")
        return None if flatfield is None else cls.of(flatfield, background)

    def read(self) -> _core.Illumination:
        return _core.Illumination(
            [(name, as_input(flat).source) for name, flat in self.flats.items()],
            [(name, dark if is_scalar(dark) else as_input(dark).source) for name, dark in self.darks.items()],
        )


def is_scalar(background: Any) -> bool:
    return isinstance(background, Real) or getattr(background, "shape", None) == ()


def _load_frame(source: Any) -> Any:
    """Loads a flat field or dark image, so that a lazy one is computed once for all wells."""
    as_input(source)
    # A huge array is passed on unread, for the engine to reject.
    return (
        portable(source) if is_path(source) or math.prod(source.shape) > 1 << 27 else np.asarray(source[...])
    )
