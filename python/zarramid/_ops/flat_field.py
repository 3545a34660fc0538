"""Flat fields and backgrounds, converted for the engine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.types import Background, SourceLike
from zarramid._formats.inputs import as_input, portable
from zarramid._storage.addresses import is_path

FlatField = Mapping[str, SourceLike] | Literal["auto"]
AUTO: Any = object()


def marked(flatfield: FlatField | None) -> Any:
    """Replaces "auto" by `AUTO`, which nothing takes for a path."""
    return AUTO if isinstance(flatfield, str) and flatfield == "auto" else flatfield


@dataclass(frozen=True)
class FlatFields:
    """Flat fields and backgrounds by channel name, in a picklable form."""

    #: None if they are to be estimated.
    flats: dict[str, Any] | None
    darks: dict[str | None, Any]

    @classmethod
    def of(cls, flatfield: FlatField, background: Background) -> Self:
        flats = None
        if isinstance(flatfield, Mapping) and all(isinstance(name, str) for name in flatfield):
            flats = {name: _load_frame(flat) for name, flat in flatfield.items()}
        elif flatfield is not AUTO:
            raise TypeError(
                'flat fields are given by channel name, as in flatfield={"DAPI": "dapi.png"}, or as "auto"'
            )
        darks: Any = background if isinstance(background, Mapping) else {None: background}
        return cls(
            flats,
            {name: float(dark) if is_scalar(dark) else _load_frame(dark) for name, dark in darks.items()},
        )

    @classmethod
    def if_given(cls, flatfield: FlatField | None, background: Background) -> Self | None:
        if flatfield is None and not (is_scalar(background) and background == 0):
            raise ValueError("background is part of a correction. Give flatfield too, or leave it out")
        return None if flatfield is None else cls.of(flatfield, background)

    def read(self, channels: list[str] | None = None) -> _core.Illumination:
        """`channels` are those to estimate, if the flat fields aren't given."""
        darks = [
            (name, dark if is_scalar(dark) else as_input(dark).source) for name, dark in self.darks.items()
        ]
        if self.flats is None:
            return _core.Illumination.estimated(channels, darks)
        return _core.Illumination([(name, as_input(flat).source) for name, flat in self.flats.items()], darks)


def as_arrays(estimates: list[tuple[str, list[int], bytearray]]) -> dict[str, NDArray[np.float32]]:
    return {name: np.frombuffer(pixels, "float32").reshape(shape) for name, shape, pixels in estimates}


def is_scalar(background: Any) -> bool:
    return isinstance(background, Real) or getattr(background, "shape", None) == ()


def _load_frame(source: Any) -> Any:
    """Loads a flat field or dark image, so that a lazy one is computed once for all wells."""
    as_input(source)
    # A huge array is passed on unread, for the engine to reject.
    return (
        portable(source) if is_path(source) or math.prod(source.shape) > 1 << 27 else np.asarray(source[...])
    )
