"""Decides which settings labels can inherit from the image that they are added to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isclose

import zarr

from zarramid._core import ZarramidError
from zarramid._handles.image import Image, open_image
from zarramid._workflows.jobs import Options
from zarramid.compat._coordinates import Axes
from zarramid.compat._groups import folder_of, get_ngff, version_of
from zarramid.compat._pyramid import Steps


@dataclass(frozen=True)
class ParentImage:
    """A stored image whose level 0 has the labels' shape, apart from the channel axis."""

    image: Image
    axes: Axes

    @staticmethod
    def find(group: zarr.Group, axes: Axes, shape: Sequence[int]) -> "ParentImage | None":
        if "multiscales" not in get_ngff(group):
            return None
        try:
            image = open_image(folder_of(group))
        except (ZarramidError, FileNotFoundError):
            return None
        own = axes.by_name(shape)
        theirs = dict(zip(image.axes, image.shape, strict=True))
        if own.get("c", 1) > 1:
            # Only single-channel labels can inherit from an image.
            return None
        if "c" in theirs and "c" in own:
            theirs["c"] = 1
        elif "c" not in own:
            theirs.pop("c", None)
        return ParentImage(image, axes) if own == theirs and image.version == version_of(group) else None

    @property
    def steps(self) -> Steps:
        """The factors between the image's levels, derived from their scales."""
        scales = [self._by_name(level.scale) for level in self.image.levels]
        return [
            {name: max(1, round(below[name] / above[name])) for name in self.axes.names}
            for above, below in pairwise(scales)
        ]

    @property
    def coordinates(self) -> Options:
        units = zip(self.image.axes, self.image.units, strict=True)
        return {
            "scale": self._by_name(self.image.scale),
            "translation": self._by_name(self.image.translation),
            "units": {name: unit for name, unit in units if unit and name in self.axes.names}
            | self.axes.units,
        }

    def has_steps(self, steps: Steps) -> bool:
        if len(steps) != len(self.steps):
            return False
        shapes = (self._by_name(level.shape) for level in self.image.levels)
        # The factor for an axis of length 1 has no effect.
        return all(
            asked[name] == own[name] or shape[name] == 1
            for asked, own, shape in zip(steps, self.steps, shapes, strict=False)
            for name in asked
        )

    def has_coordinates(self, scale: Mapping[str, float] | None) -> bool:
        units = dict(zip(self.image.axes, self.image.units, strict=True))
        return all(units[name] == unit for name, unit in self.axes.units.items()) and (
            scale is None
            or all(isclose(scale.get(name, 1), own) for name, own in self._by_name(self.image.scale).items())
        )

    def _by_name(self, values: Sequence[float]) -> dict[str, float]:
        return {name: values[self.image.axes.index(name)] for name in self.axes.names}
