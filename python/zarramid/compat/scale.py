"""Replaces `ome_zarr.scale`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from zarramid._workflows.write import write_image

__all__ = ["Methods", "Scaler"]


class Methods(Enum):
    """Downsampling methods. `RESIZE` and `LOCAL_MEAN` are both the exact mean. `ZOOM` is not supported."""

    RESIZE = "resize"
    NEAREST = "nearest"
    LOCAL_MEAN = "local_mean"
    ZOOM = "zoom"


@dataclass
class Scaler:
    """Requests `max_layer` levels below level 0, each downsampled by `downscale` in y and x."""

    copy_metadata: bool = False
    downscale: int = 2
    in_place: bool = False
    labeled: bool = False
    max_layer: int = 4
    method: str = "nearest"
    order: int = 1

    @staticmethod
    def methods() -> Iterator[str]:
        """The values of `method` that are supported."""
        return iter(("local_mean", "nearest", "resize_image"))

    @property
    def func(self) -> Callable[[Any], list[Any]]:
        """The function that makes all levels by `method`."""
        if self.method not in ("nearest", "local_mean"):
            _refuse(self.method)
        return self.nearest if self.method == "nearest" else self.local_mean

    def nearest(self, base: Any) -> list[Any]:
        """All levels, as slices of `base` along its last two axes. A dask array stays lazy."""
        steps = (self.downscale**level for level in range(1, self.max_layer + 1))
        return [base, *(base[..., ::step, ::step] for step in steps)]

    def local_mean(self, base: Any) -> list[Any]:
        """Returns `base`, followed by its lower levels as numpy arrays."""
        # The engine downsamples only while writing, so write to a temporary folder.
        with TemporaryDirectory() as folder:
            image = write_image(
                base,
                Path(folder, "levels"),
                axes="tczyx"[-len(base.shape) :],
                levels=self.max_layer + 1,
                factors=self.downscale,
                progress=False,
            )
            return [base, *(level[...] for level in image.levels[1:])]

    def resize_image(self, image: Any) -> Any:
        """Downsamples `image` once."""
        if self.order not in (0, 1):
            _refuse(f"order={self.order}")
        return replace(self, max_layer=1, method="local_mean" if self.order else "nearest").func(image)[1]

    def gaussian(self, base: Any) -> NoReturn:
        _refuse("gaussian")

    def laplacian(self, base: Any) -> NoReturn:
        _refuse("laplacian")

    def zoom(self, base: Any) -> NoReturn:
        _refuse("zoom")

    def scale(self, input_array: str, output_directory: str) -> NoReturn:
        raise ValueError("Scaler.scale is not supported. Call zarramid.write_image with the same two paths")


def _refuse(what: str) -> NoReturn:
    raise ValueError(f"a Scaler can't make levels by {what}. Use nearest or local_mean")
