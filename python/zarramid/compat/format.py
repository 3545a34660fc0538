"""Replaces `ome_zarr.format`. Every version has a class, but only 0.4 and 0.5 can be written."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from zarramid.compat._coordinates import Transformations, from_shapes, parse_transformations

__all__ = [
    "CurrentFormat",
    "Format",
    "FormatV01",
    "FormatV02",
    "FormatV03",
    "FormatV04",
    "FormatV05",
    "format_from_version",
]


class Format:
    """A version of OME-NGFF, and the Zarr format that holds it."""

    version: ClassVar[str]
    zarr_format: ClassVar[Literal[2, 3]] = 2

    @property
    def chunk_key_encoding(self) -> dict[str, str]:
        name = "v2" if self.zarr_format == 2 else "default"
        return {"name": name, "separator": "." if self.version == "0.1" else "/"}

    def generate_coordinate_transformations(
        self, shapes: Sequence[Sequence[int]]
    ) -> list[list[dict[str, Any]]]:
        """For each level, the scale and translation that give it the extent of level 0."""
        return from_shapes(shapes, [1.0] * len(shapes[0]))

    def validate_coordinate_transformations(
        self, ndim: int, nlevels: int, coordinate_transformations: Transformations | None = None
    ) -> None:
        """Raises `ValueError` unless each level has one scale, followed by at most one translation."""
        parse_transformations(coordinate_transformations or [], ndim, nlevels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Format) and other.version == self.version

    def __hash__(self) -> int:
        return hash(self.version)

    def __repr__(self) -> str:
        return type(self).__name__


class FormatV01(Format):
    version = "0.1"


class FormatV02(FormatV01):
    version = "0.2"


class FormatV03(FormatV02):
    version = "0.3"


class FormatV04(FormatV03):
    version = "0.4"


class FormatV05(FormatV04):
    version = "0.5"
    zarr_format = 3


CurrentFormat = FormatV05


def format_from_version(version: str | float) -> Format:
    """The format of a version such as "0.4"."""
    for known in (FormatV01, FormatV02, FormatV03, FormatV04, FormatV05):
        if known.version == str(version):
            return known()
    raise ValueError(f'there is no format for version {version!r}. Give one from "0.1" to "0.5"')
