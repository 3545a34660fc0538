"""The plate benchmark: a large well beside W1, and many small wells."""

import os
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
import zarr

from . import check, inputs, markdown, measure, speed

FIELDS, FIELD, PIXEL = (9, 8), (2160, 2560), 0.325
#: How many different pictures there are. The other files are hard links to these.
KINDS = 8
SMALL_FIELD, WELL_COUNTS = (256, 256), (24, 96, 384)
_NAMESPACE = 'xmlns:bts="http://www.yokogawa.co.jp/BTS/BTSSchema/1.0"'


def _element(name: str, text: str = "", **attributes: object) -> str:
    spelled = " ".join(f'bts:{key}="{value}"' for key, value in attributes.items())
    return f"<bts:{name} {spelled} {_NAMESPACE}>{text}</bts:{name}>\n"


def _measurement(
    folder: Path, wells: int, fields: Sequence[int], field: Sequence[int], planes: int
) -> list[np.ndarray]:
    """Writes a CellVoyager folder of one channel, and returns the pictures that its files cycle through."""
    stack, records = inputs.pixels("stack.npy"), []
    pictures = [np.tile(stack[8 * kind], (2, 2))[: field[0], : field[1]] for kind in range(KINDS)]
    folder.mkdir()
    for number, (well, y, x, z) in enumerate(np.ndindex(wells, *fields, planes)):
        if number < KINDS:
            tifffile.imwrite(folder / f"{number}.tif", pictures[number])
        else:
            os.link(folder / f"{number % KINDS}.tif", folder / f"{number}.tif")
        place = {"X": f"{x * field[1] * PIXEL:.1f}", "Y": f"{-y * field[0] * PIXEL:.1f}", "Z": z}
        index = {"Row": well // 24 + 1, "Column": well % 24 + 1, "FieldIndex": y * fields[1] + x + 1}
        records.append(_element("MeasurementRecord", f"{number}.tif", Ch=1, ZIndex=z + 1, **index, **place))
    camera = {"VerticalPixels": field[0], "HorizontalPixels": field[1]}
    camera |= {"VerticalPixelDimension": PIXEL, "HorizontalPixelDimension": PIXEL}
    (folder / "MeasurementData.mlf").write_text(_element("MeasurementData", "".join(records)))
    detail = _element("MeasurementDetail", _element("MeasurementChannel", Ch=1, **camera))
    (folder / "MeasurementDetail.mrf").write_text(detail)
    return pictures


def _convert(
    wells: int, fields: Sequence[int], field: Sequence[int], planes: int, *flags: str
) -> measure.Cost:
    with inputs.scratch() as folder:
        source, output = folder / "measurement", folder / "plate.ome.zarr"
        pictures = _measurement(source, wells, fields, field, planes)
        os.sync()
        files = wells * fields[0] * fields[1] * planes
        measure.touch_free_memory(max(2 << 30, files * pictures[0].nbytes))
        cost = measure.command(
            ["zarramid", "convert", str(source), str(output), "--quiet", "--no-sync", *flags]
        )
        listed = zarr.open_group(output, mode="r").attrs["ome"]["plate"]["wells"]
        last_field = zarr.open_array(output / listed[-1]["path"] / "0/0")[0, -1, -field[0] :, -field[1] :]
        if len(listed) != wells or not np.array_equal(last_field, pictures[(files - 1) % KINDS]):
            raise check.CheckError("the plate lacks a well, or its last field is not at its place")
    return cost


def _well(rounds: int) -> list[dict[str, str]]:
    rows, w1_pixels = [], np.prod(inputs.STACK)
    for planes in (2, 10):
        pixels, costs, w1_seconds = np.prod([*FIELDS, *FIELD, planes]), [], []
        for _ in range(rounds):
            costs.append(_convert(1, FIELDS, FIELD, planes, "--codec=blosc-lz4:5"))
            w1_seconds.append(speed.trial("W1", speed.BASELINE).seconds)
            print(f"{planes} planes: {costs[-1].seconds:.2f} s, W1 {w1_seconds[-1]:.3f} s", file=sys.stderr)
        rate = pixels / statistics.median(cost.seconds for cost in costs)
        rows.append(
            {
                "Planes": str(planes),
                "Megapixels a second": f"{rate / 1e6:.0f}",
                "Ratio to W1's": f"{rate / (w1_pixels / statistics.median(w1_seconds)):.2f}",
                "Peak RSS (MiB)": markdown.mebibytes(max(cost.peak_bytes for cost in costs)),
            }
        )
    return rows


def _wells(rounds: int) -> list[dict[str, str]]:
    runs = [[_convert(count, (2, 2), SMALL_FIELD, 2).seconds for count in WELL_COUNTS] for _ in range(rounds)]
    return [
        {
            "Wells": str(count),
            "Median (s)": f"{seconds:.2f}",
            "For each (ms)": f"{1000 * seconds / count:.1f}",
        }
        for count, seconds in zip(WELL_COUNTS, np.median(runs, axis=0), strict=True)
    ]


PARTS = {"well": _well, "wells": _wells}


def run(parts: list[str], rounds: int) -> None:
    for part in parts:
        print(markdown.table(PARTS[part](rounds)), end="\n\n", flush=True)
