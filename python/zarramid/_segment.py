"""Segmenting a stored image block by block."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from zarramid import _core, _jobs
from zarramid._destinations import as_path
from zarramid._function import BlockFunction, Caller
from zarramid._image import Image, open_image
from zarramid._reporting import outlets, warn
from zarramid._types import Destination, Method, PerAxis, Progress, Shards, Shuffle, StrPath

#: The arguments of `segment` that are not options of the write.
_OWN = ("fn", "image", "name", "channel", "level", "blocks", "halo", "stitch", "dtype", "concurrency")


def segment(
    fn: BlockFunction,
    image: Image | Destination,
    name: str,
    *,
    channel: int | str | None = None,
    level: int = 0,
    blocks: PerAxis[int] | str | None = None,
    halo: PerAxis[int] = 0,
    stitch: bool = False,
    dtype: DTypeLike = "uint32",
    concurrency: int | None = None,
    attrs: Mapping[str, Any] | None = None,
    method: Method | None = None,
    chunks: PerAxis[int] | None = None,
    shards: Shards | None = None,
    codec: str | None = None,
    shuffle: Shuffle | None = None,
    overwrite: bool = False,
    resume: bool | str = False,
    sync: bool = False,
    memory: int | str | None = None,
    temp_dir: StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Image:
    """Writes the label image `name` from what `fn` returns for each block, and returns it.

    The stored ids are consecutive from 1, in the order in which the objects first appear. `blocks`,
    `halo` and `concurrency` are those of `map_blocks`, and the storage options those of `write_image`.

    Args:
        fn: Takes a block, halo included, and returns an integer label for each pixel; 0 is the background.
        channel: The number or name of the one channel that `fn` gets, without the c axis. Default: all.
        level: The level that `fn` gets, and that the labels start at.
        stitch: Give one id to an object that crosses a border. It needs a halo.
        dtype: The type of the stored ids.
    """
    options, driving = _jobs.split(locals(), *_OWN)
    path = as_path(image)
    if isinstance(channel, str):
        names = [known.name for known in open_image(path).channels]
        if channel not in names:
            raise ValueError(f"{path}: it has no channel {channel!r}, only {names}. Name one of those")
        channel = names.index(channel)
    if not all(isinstance(number, int | np.integer) and number >= 0 for number in (level, channel or 0)):
        raise ValueError(f"level={level!r}, channel={channel!r}: both are whole numbers from 0")
    settings = {"channel": channel, "level": level, "blocks": blocks, "halo": halo, "stitch": stitch}
    settings |= {"typestr": np.dtype(dtype).str, "concurrency": concurrency}
    with closing(_core.Monitor(*outlets(driving.progress), warn)) as monitor:
        return open_image(_core.segment(Caller(fn), path, name, settings, options, monitor), threads=threads)
