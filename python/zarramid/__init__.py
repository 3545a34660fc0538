"""Writes multiscale OME-Zarr images far larger than memory, in one pass.

>>> import zarramid as zm
>>> image = zm.write_image(volume, "volume.ome.zarr", axes="zyx", scale=(2, 0.325, 0.325), units="um")
>>> image.levels[2][10]  # a plane of level 2, as numpy
"""

import typing as _typing

from zarramid._core import VERSION as _VERSION

__version__ = _VERSION

if _typing.TYPE_CHECKING:
    from zarramid._public import *  # noqa: F403
else:
    # Public names are imported on first use, so that the command line starts without numpy.
    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            __dir__()
        if name not in globals():
            raise AttributeError(f"module 'zarramid' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        from zarramid import _public

        globals().update({name: getattr(_public, name) for name in ["__all__", *_public.__all__]})
        return list(globals())
