"""The command line behind `bench/run`."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from types import ModuleType

from . import (
    cloud,
    cores,
    corners,
    facility,
    formats,
    importing,
    lazy,
    live,
    memory,
    objects,
    pipeline,
    plates,
    reading,
    scaling,
    speed,
    stats,
)
from .check import CheckError
from .workloads import DEFAULT_WORKLOADS, WORKLOADS
from .writers import WRITERS


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    """Like `choices`, which rejects the default of a positional list before Python 3.14."""

    def parse(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
        return text

    return parse


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parser(prog: str, description: str) -> argparse.ArgumentParser:
    # No abbreviations, because `bench/run` looks for --no-install as it is spelled here.
    parser = argparse.ArgumentParser(prog, description=description, allow_abbrev=False)
    parser.add_argument("--no-install", action="store_true", help="use the environment as it is")
    return parser


def _speed(arguments: list[str]) -> None:
    parser = _parser(
        "bench/run [speed]",
        "Time zarramid beside its peers. bench/README.md lists the other benchmarks.",
    )
    parser.add_argument(
        "workloads",
        nargs="*",
        type=_one_of(WORKLOADS),
        default=DEFAULT_WORKLOADS,
        metavar="WORKLOAD",
        help=f"any of {', '.join(WORKLOADS)} (default: {' '.join(DEFAULT_WORKLOADS)})",
    )
    parser.add_argument(
        "--writers",
        nargs="+",
        type=_one_of(WRITERS),
        default=list(WRITERS),
        metavar="WRITER",
        help=f"any of {', '.join(WRITERS)} (default: all that apply)",
    )
    parser.add_argument("--rounds", type=_positive, default=5, metavar="N", help="runs of each (default: 5)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the medians, as SVG")
    options = parser.parse_args(arguments)

    lineups = {
        w: [name for name in options.writers if w in WRITERS[name].workloads] for w in options.workloads
    }
    if idle := [workload for workload, writers in lineups.items() if not writers]:
        parser.error(f"none of these writers runs {', '.join(idle)}")
    speed.run(lineups, options.rounds, options.json, options.plot)


def _corners(arguments: list[str]) -> None:
    parser = _parser("bench/run corners", "Time every method on every type, beside the tensorstore cascade.")
    rows = list(corners.ROWS)
    parser.add_argument(
        "rows", nargs="*", type=_one_of(rows), default=rows, help="such as uint8 (default: all)"
    )
    parser.add_argument("--rounds", type=_positive, default=3, metavar="N", help="runs of each (default: 3)")
    options = parser.parse_args(arguments)
    corners.run(options.rows, options.rounds)


def _memory(arguments: list[str]) -> None:
    parser = _parser("bench/run memory", "Measure the peak memory of `zarramid convert` on large inputs.")
    parser.add_argument(
        "cases",
        nargs="*",
        type=_one_of(memory.CASES),
        default=list(memory.CASES),
        metavar="CASE",
        help=f"any of {', '.join(memory.CASES)} (default: all)",
    )
    memory.run(parser.parse_args(arguments).cases)


def _lazy(arguments: list[str]) -> None:
    parser = _parser("bench/run lazy", "Measure the memory and the cost per block of a write from dask.")
    parts = ["graph", "workers", "cost", "memory"]
    parser.add_argument(
        "parts", nargs="*", type=_one_of(parts), default=parts, help=f"{', '.join(parts)} (default: all)"
    )
    lazy.run(parser.parse_args(arguments).parts)


def _stats(arguments: list[str]) -> None:
    parser = _parser("bench/run stats", "Time a variance beside its peers, and over a million chunks.")
    parts = ["W6", "sparse"]
    parser.add_argument(
        "parts", nargs="*", type=_one_of(parts), default=parts, help="W6, sparse (default: both)"
    )
    parser.add_argument("--rounds", type=_positive, default=5, metavar="N", help="runs of W6 (default: 5)")
    options = parser.parse_args(arguments)
    stats.run(options.parts, options.rounds)


def _live(arguments: list[str]) -> None:
    parser = _parser("bench/run live", "Time a spiral of tiles into a mosaic. For appending, see W8.")
    parser.add_argument("--rounds", type=_positive, default=3, metavar="N", help="runs (default: 3)")
    live.run(parser.parse_args(arguments).rounds)


def _plates(arguments: list[str]) -> None:
    parser = _parser("bench/run plates", "Time the conversion of a large well, and of many small ones.")
    parts = list(plates.PARTS)
    parser.add_argument(
        "parts", nargs="*", type=_one_of(parts), default=parts, help="well, wells (default: both)"
    )
    parser.add_argument("--rounds", type=_positive, default=5, metavar="N", help="runs of each (default: 5)")
    options = parser.parse_args(arguments)
    plates.run(options.parts, options.rounds)


def _cores(arguments: list[str]) -> None:
    parser = _parser(
        "bench/run cores", "Measure how busy the cores are while a compressed TIFF is converted."
    )
    parser.add_argument("--rounds", type=_positive, default=5, metavar="N", help="runs of each (default: 5)")
    cores.run(parser.parse_args(arguments).rounds)


def _formats(arguments: list[str]) -> None:
    parser = _parser(
        "bench/run formats", "Time W1 from a CZI and an ND2, beside a TIFF and other converters."
    )
    parser.add_argument("--rounds", type=_positive, default=9, metavar="N", help="runs of ours (default: 9)")
    parser.add_argument(
        "--peer-rounds", type=int, default=3, metavar="N", help="runs of each peer (default: 3)"
    )
    options = parser.parse_args(arguments)
    formats.run(options.rounds, options.peer_rounds)


def _in_parts(module: ModuleType, name: str, description: str, arguments: list[str]) -> None:
    """Runs a benchmark whose module has `PARTS` and `run(parts, rounds)`."""
    parser, parts = _parser(f"bench/run {name}", description), list(module.PARTS)
    parser.add_argument(
        "parts", nargs="*", type=_one_of(parts), default=parts, help=f"{', '.join(parts)} (default: all)"
    )
    parser.add_argument("--rounds", type=_positive, default=3, metavar="N", help="runs of each (default: 3)")
    options = parser.parse_args(arguments)
    module.run(options.parts, options.rounds)


def _cloud(arguments: list[str]) -> None:
    parser = _parser("bench/run cloud", "Time W1 into a bucket on a local MinIO, with and without delay.")
    parser.add_argument("--rounds", type=_positive, default=5, metavar="N", help="runs of each (default: 5)")
    cloud.run(parser.parse_args(arguments).rounds)


def _import(arguments: list[str]) -> None:
    parser = _parser("bench/run import", "Time `import zarramid` after numpy, in fresh processes.")
    parser.add_argument("--rounds", type=_positive, default=21, metavar="N", help="runs (default: 21)")
    importing.run(parser.parse_args(arguments).rounds)


def main(arguments: list[str]) -> None:
    benchmarks = {
        "speed": _speed,
        "corners": _corners,
        "memory": _memory,
        "lazy": _lazy,
        "stats": _stats,
        "live": _live,
        "plates": _plates,
        "cores": _cores,
        "formats": _formats,
        "facility": partial(
            _in_parts, facility, "facility", "Time many small files, a tile scan, and an export to OME-TIFF."
        ),
        "objects": partial(
            _in_parts, objects, "objects", "Time measuring objects beside scikit-image, and take its memory."
        ),
        "pipeline": partial(
            _in_parts, pipeline, "pipeline", "Measure chains of lazy steps, and time them beside dask."
        ),
        "reading": partial(
            _in_parts, reading, "reading", "Time patches, planes and a whole image, beside tensorstore."
        ),
        "scaling": partial(_in_parts, scaling, "scaling", "Measure what limits a write on many cores."),
        "cloud": _cloud,
        "import": _import,
    }
    # The benchmark's name is optional, and only --no-install may come before it.
    first = next((argument for argument in arguments if argument != "--no-install"), None)
    if first in benchmarks:
        arguments.remove(first)
    try:
        benchmarks.get(first, _speed)(arguments)
    except (CheckError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(sys.argv[1:])
