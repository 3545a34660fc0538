"""What the speed benchmark asks of each writer."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Shape = tuple[int, ...]
Method = Literal["mean", "max", "min", "nearest", "mode", "mode_nonzero"]

AXES = "zyx"
LEVELS = 5


class Blosc(NamedTuple):
    """A blosc compressor, always used with byte shuffle."""

    name: str
    level: int


def level_shapes(shape: Shape, factors: Shape, levels: int = LEVELS) -> list[Shape]:
    """Every input divides evenly, so writers that round up and writers that round down agree."""
    return [tuple(n // f**k for n, f in zip(shape, factors, strict=True)) for k in range(levels)]


@dataclass(frozen=True)
class Workload:
    """A pyramid to write. The defaults are W1."""

    summary: str
    input: str = "stack.npy"
    dtype: str = "uint16"
    method: Method = "mean"
    factors: Shape = (1, 2, 2)
    chunks: Shape = (1, 1024, 1024)
    shards: Shape | None = None
    blosc: Blosc | None = Blosc("lz4", 5)  # noqa: RUF009 (a tuple is immutable)
    dask_blocks: Shape | None = None
    is_appended: bool = False

    @property
    def is_labels(self) -> bool:
        return self.method.startswith("mode")

    @property
    def file_shape(self) -> Shape:
        """The pixels that one stored file holds."""
        return self.shards or self.chunks

    @property
    def chunks_per_file(self) -> Shape:
        return tuple(f // c for f, c in zip(self.file_shape, self.chunks, strict=True))

    @property
    def total_factors(self) -> list[dict[str, int]]:
        """For each level after the first, its factors from level 0 by axis name."""
        return [{a: f**k for a, f in zip(AXES, self.factors, strict=True)} for k in range(1, LEVELS)]

    def layout(self, shape: Shape) -> tuple[Shape, Shape | None]:
        """The chunks and shards of a level, clamped to its shape."""
        chunks = tuple(map(min, self.chunks, shape))
        return chunks, tuple(map(min, self.shards, shape)) if self.shards else None


WORKLOADS = {
    "W1": Workload("a stack in memory"),
    "W1z": Workload("zstd", blosc=Blosc("zstd", 1)),
    "W1u": Workload("no compression", blosc=None),
    "W1b": Workload("noisy uint8", "stack-uint8.npy", dtype="uint8"),
    "W1h": Workload("float16", "stack-float16.npy", dtype="float16"),
    "W1t": Workload("small, deep chunks", chunks=(16, 128, 128)),
    "W1s": Workload("64x64 chunks", chunks=(1, 64, 64)),
    "W1ss": Workload("64x64 chunks in shards", chunks=(1, 64, 64), shards=(1, 2048, 2048)),
    "W1x": Workload("ten times the size", "stack-10.npy"),
    "W2": Workload(
        "a cube into shards", "cube.npy", factors=(2, 2, 2), chunks=(64, 64, 64), shards=(128, 512, 512)
    ),
    "W3": Workload("dask, aligned blocks", dask_blocks=(1, 1024, 1024)),
    "W3b": Workload("dask, unaligned blocks", dask_blocks=(1, 1080, 1280)),
    "W4": Workload("labels", "labels.npy", dtype="uint32", method="mode"),
    "W5": Workload("from Zarr", "stack.zarr"),
    "W7": Workload("from TIFF, by command line", "stack.tif"),
    "W8": Workload("frame by frame", is_appended=True),
}
DEFAULT_WORKLOADS = ("W1", "W2", "W4", "W5")
