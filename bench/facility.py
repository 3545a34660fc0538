"""A facility's work: many small files, a tile scan, and an export to OME-TIFF."""

import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
import zarr

from . import check, definition, inputs, markdown, measure, speed

SMALL_FILES, SMALL_SIDE = 1000, 256
GRID, TILE, STEP, PIXEL = 20, 2048, 1843, 0.325
ZARRAMID = str(Path(sys.executable).with_name("zarramid"))
PEERS = str(Path(__file__).with_name("facility_peers.py"))

#: Takes the path to write, and returns the command.
Contender = Callable[[str], measure.Command]


def _time(
    name: str, contender: Contender, output: str, verify: Callable[[Path], None]
) -> tuple[measure.Cost, int]:
    """Returns the cost, and the size of the output."""
    with inputs.scratch() as folder:
        measure.touch_free_memory()
        cost = measure.command(contender(str(folder / output)))
        print(f"{name}: {cost.seconds:.2f} s", file=sys.stderr)
        verify(folder / output)
        return cost, inputs.stored_bytes(folder / output)


def _convert(source: str | Path, option: str) -> Contender:
    return lambda output: ["zarramid", "convert", "-q", "--no-sync", str(source), output, option]


def _median(runs: list[tuple[measure.Cost, int]]) -> float:
    return statistics.median(cost.seconds for cost, _ in runs)


def _peak(runs: list[tuple[measure.Cost, int]]) -> str:
    return markdown.mebibytes(max(cost.peak_bytes for cost, _ in runs))


def _each(rounds: int) -> list[dict[str, str]]:
    stack = inputs.pixels("stack.npy")

    def picture(number: int) -> np.ndarray:
        top = number // 64 * 100
        return stack[number % 64, top : top + SMALL_SIDE, :SMALL_SIDE]

    def write(folder: Path) -> None:
        folder.mkdir()
        for number in range(SMALL_FILES):
            tifffile.imwrite(folder / f"{number}.tif", picture(number))

    def verify(output: Path) -> None:
        last = zarr.open_array(output / f"{SMALL_FILES - 1}.ome.zarr/0", mode="r")
        if len(os.listdir(output)) != SMALL_FILES or not np.array_equal(last, picture(SMALL_FILES - 1)):
            raise check.CheckError("an image is missing or wrong")

    source = str(inputs.locate("small-tiffs", write))
    loop = 'cd "$1"; for name in *.tif; do "$0" convert -q "$name" "$2/${name%.tif}.ome.zarr"; done'
    contenders: dict[str, Contender] = {
        "--each": lambda output: ["zarramid", "convert", "-q", "--each", source, output],
        "shell loop": lambda output: ["/bin/bash", "-ec", loop, ZARRAMID, source, output],
    }
    runs = [{name: _time(name, it, "out", verify) for name, it in contenders.items()} for _ in range(rounds)]
    seconds = {name: _median([run[name] for run in runs]) for name in contenders}
    return [
        {
            "1,000 small TIFFs": name,
            "Median (s)": f"{own:.2f}",
            "Share of the loop's": f"{own / seconds['shell loop']:.2f}",
        }
        for name, own in seconds.items()
    ]


def _fuse(rounds: int) -> list[dict[str, str]]:
    plane = inputs.pixels("stack.npy")[0, :, :]

    def scene(top: int, left: int, side: int) -> np.ndarray:
        return np.roll(plane, (-top, -left), (0, 1))[:side, :side]

    def write(folder: Path) -> None:
        folder.mkdir()
        for number, (top, left) in enumerate(STEP * np.array(list(np.ndindex(GRID, GRID)))):
            position = {"PositionY": top * PIXEL, "PositionX": left * PIXEL}
            position |= {f"{key}Unit": "µm" for key in position}
            metadata = {"axes": "YX", "PhysicalSizeX": PIXEL, "PhysicalSizeY": PIXEL, "Plane": position}
            tifffile.imwrite(folder / f"{number}.ome.tif", scene(top, left, TILE), metadata=metadata)

    def verify(output: Path, tolerance: int = 0) -> None:
        image = zarr.open_array(output / "0" if (output / "0/zarr.json").exists() else output, mode="r")
        for at in (100, 10 * STEP - 200, (GRID - 1) * STEP + 1000):
            found = image[..., at : at + 800, at : at + 800].squeeze()
            if np.abs(found.astype(int) - scene(at, at, 800)).max() > tolerance:
                raise check.CheckError(f"the pixels at {at} are wrong")

    source = inputs.locate("tile-scan", write)

    runs: dict[str, list[tuple[measure.Cost, int]]] = {"none": [], "linear": []}
    w1z = []
    for _ in range(rounds):
        for blend, own in runs.items():
            own.append(_time(blend, _convert(source, f"--fuse={blend}"), "scan.ome.zarr", verify))
        w1z.append(speed.trial("W1z", speed.BASELINE).seconds)
    peer = _time(
        "multiview-stitcher",
        lambda output: ["python", PEERS, "fuse", str(source), output],
        "scan.zarr",
        lambda it: verify(it, 1),
    )
    pixels, w1z_rate = (STEP * (GRID - 1) + TILE) ** 2, np.prod(inputs.STACK) / statistics.median(w1z)
    return [
        {
            "400 tiles": name,
            "Median (s)": f"{_median(own):.2f}",
            "Rate over W1z's": f"{pixels / _median(own) / w1z_rate:.2f}",
            "multiview-stitcher's time over this": f"{peer[0].seconds / _median(own):.1f}",
            "Peak (MiB)": _peak(own),
            "Bytes read over the input's": f"{own[0][0].read_bytes / inputs.stored_bytes(source):.2f}",
        }
        for name, own in (
            {f"zarramid, {blend}": own for blend, own in runs.items()} | {"multiview-stitcher": [peer]}
        ).items()
    ]


def _export(rounds: int) -> list[dict[str, str]]:
    stack = inputs.pixels("stack.npy")
    source = str(inputs.locate("w1.tif", lambda path: inputs.write_tiff(path, stack)))

    def verify(output: Path) -> None:
        with tifffile.TiffFile(output) as tiff:
            levels, expected = tiff.series[0].levels, stack[63:64, :, :]
            for number, level in enumerate(levels):
                if len(levels) != 4 or np.abs(level.asarray(key=63).astype(int) - expected).max() > number:
                    raise check.CheckError(f"level {number} is wrong")
                expected = definition.mean(expected, (1, 2, 2))

    def ours(level: int) -> Contender:
        return _convert(source, f"--codec=zlib:{level}")

    def theirs(level: int) -> Contender:
        return lambda output: ["python", PEERS, "export", source, output, str(level)]

    contenders = {
        (name, level): make(level)
        for level in (1, 6)
        for name, make in (("zarramid", ours), ("tifffile", theirs))
    }
    runs = [
        {key: _time(str(key), it, "stack.ome.tif", verify) for key, it in contenders.items()}
        for _ in range(rounds)
    ]
    each = {key: [run[key] for run in runs] for key in contenders}
    return [
        {
            "OME-TIFF of W1": f"{name}, zlib:{level}",
            "Median (s)": f"{_median(own):.2f}",
            "Over zarramid's default": f"{_median(own) / _median(each['zarramid', 1]):.2f}",
            "Peak (MiB)": _peak(own),
            "File (MiB)": markdown.mebibytes(own[0][1]),
        }
        for (name, level), own in each.items()
    ]


PARTS = {"each": _each, "fuse": _fuse, "export": _export}


def run(parts: list[str], rounds: int) -> None:
    for part in parts:
        print(markdown.table(PARTS[part](rounds)), end="\n\n", flush=True)
