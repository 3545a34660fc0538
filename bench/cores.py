"""How busy the cores are while a compressed TIFF is converted."""

import os
import statistics

from . import check, inputs, markdown, measure

#: The compression, and the rows of a strip.
CASES = {
    "LZW, strips of 16 rows": ("lzw", 16),
    "LZW, a strip for each plane": ("lzw", None),
    "Deflate, strips of 16 rows": ("zlib", 16),
    "Deflate, a strip for each plane": ("zlib", None),
}


def _row(name: str, rounds: int) -> dict[str, str]:
    (compression, rows), pixels, costs = CASES[name], inputs.pixels("stack.npy"), []
    with inputs.scratch() as folder:
        inputs.write_tiff(folder / "input.tif", pixels, compression=compression, rows=rows)
        for number in range(rounds):
            os.sync()
            measure.touch_free_memory()
            costs.append(
                measure.command(
                    [
                        "zarramid",
                        "convert",
                        str(folder / "input.tif"),
                        str(folder / str(number)),
                        "-q",
                        "--no-sync",
                    ]
                )
            )
        check.pixels(check.open_levels(folder / "0"), pixels, check.EXACT["mean"])
    busy = statistics.median(cost.cpu_seconds / cost.seconds for cost in costs)
    return {
        "TIFF": name,
        "Median (s)": f"{statistics.median(cost.seconds for cost in costs):.2f}",
        "Busy cores": f"{busy:.2f} of {len(os.sched_getaffinity(0))}",
    }


def run(rounds: int) -> None:
    print(markdown.table([_row(name, rounds) for name in CASES]))
