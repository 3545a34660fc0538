"""W1's stack from a CZI and an ND2, beside the same from a TIFF and beside other converters."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import zarr

from . import check, inputs, markdown, measure

SOURCES = {
    "TIFF": ("w1.tif", inputs.write_tiff),
    "CZI": ("w1.czi", inputs.write_czi),
    "CZI, zstd": ("w1-zstd.czi", partial(inputs.write_czi, compression="hilo")),
    "ND2": ("w1.nd2", inputs.write_nd2),
    "ND2, lossless": ("w1-zlib.nd2", partial(inputs.write_nd2, compressed=True)),
}

EXPORT = "import sys, openreadout; openreadout.export(*sys.argv[1:], pyramid='mean', levels=4, chunk=1024)"
#: The same chunks, levels and method as zarramid's defaults.
EUBI_FLAGS = (
    "--auto_chunk False --z_chunk 1 --y_chunk 1024 --x_chunk 1024 "
    "--z_scale_factor 1 --n_layers 4 --downscale_method mean"
)
#: EuBI-Bridge needs an older zarr than the other peers, so `bench/run` gives it an environment of its own.
EUBI = Path(sys.prefix) / "eubi/bin/eubi"

CONVERT = ["zarramid", "convert", "-q", "--no-sync"]
OURS: dict[str, Callable[[str, str], measure.Command]] = {
    "zarramid": lambda source, output: [*CONVERT, source, output],
    "zarramid-lz4": lambda source, output: [*CONVERT, source, output, "--codec", "blosc-lz4:5"],
}
PEERS: dict[str, Callable[[str, str], measure.Command]] = {
    "eubi-bridge-lite": lambda source, output: [str(EUBI), "to_zarr", source, output, *EUBI_FLAGS.split()],
    "OpenReadout": lambda source, output: ["python", "-c", EXPORT, source, output],
}


def _check_peer(output: Path, pixels: check.Pixels) -> None:
    """The peers differ in their Zarr versions and axes, so only the full resolution is compared."""
    files = [*output.rglob("zarr.json"), *output.rglob(".zarray")]
    arrays = [node for file in files if isinstance(node := zarr.open(file.parent, mode="r"), zarr.Array)]
    if len(arrays) != 4:
        raise check.CheckError(f"found {len(arrays)} levels, expected 4")
    finest = max(arrays, key=lambda array: array.size)
    for z in (0, pixels.shape[0] - 1):
        if not np.array_equal(finest[..., z, :, :].squeeze(), pixels[z, :, :]):
            raise check.CheckError(f"plane {z} has wrong pixels")


def _convert(converter: str, source: Path, pixels: check.Pixels) -> measure.Cost:
    print(f"{source.name}: {converter}", file=sys.stderr)
    with inputs.scratch() as folder:
        os.environ["EUBI_CONFIG_DIR"] = str(folder)
        output = folder / "image.ome.zarr"
        measure.touch_free_memory()
        cost = measure.command((OURS | PEERS)[converter](str(source), str(output)))
        if converter in OURS:
            check.pixels(check.open_levels(output), pixels, check.EXACT["mean"])
        else:
            _check_peer(output, pixels)
    return cost


def run(rounds: int, peer_rounds: int) -> None:
    pixels = inputs.pixels("stack.npy")
    paths = {
        name: inputs.locate(file, partial(write, source=pixels)) for name, (file, write) in SOURCES.items()
    }
    subprocess.run(["cat", *paths.values()], stdout=subprocess.DEVNULL, check=True)  # into the page cache
    costs: dict[tuple[str, str], list[measure.Cost]] = {}
    for number in range(rounds):
        for converter in OURS | PEERS if number < peer_rounds else OURS:
            for name, path in paths.items():
                if converter in OURS or name != "TIFF":
                    costs.setdefault((name, converter), []).append(_convert(converter, path, pixels))
    seconds = {key: statistics.median(cost.seconds for cost in runs) for key, runs in costs.items()}

    def row(name: str) -> dict[str, str]:
        own, with_lz4 = (seconds[name, converter] for converter in OURS)

        def ratio(peer: str, base: float) -> str:
            return f"{seconds[name, peer] / base:.1f}" if (name, peer) in seconds else ""

        return {
            "Source": name,
            "zarramid (s)": f"{own:.2f}",
            "Over TIFF": f"{own / seconds['TIFF', 'zarramid']:.2f}",
            "Peak (MiB)": markdown.mebibytes(max(cost.peak_bytes for cost in costs[name, "zarramid"])),
            **{peer: ratio(peer, own) for peer in PEERS},
            "With LZ4 (s)": f"{with_lz4:.2f}",
            "eubi-bridge-lite, over that": ratio("eubi-bridge-lite", with_lz4),
        }

    print(markdown.table([row(name) for name in SOURCES]))
