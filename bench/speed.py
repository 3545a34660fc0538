"""The speed benchmark: writers take turns, each run in a fresh process and each output checked."""

import json
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from . import check, inputs, markdown, plot
from .workloads import WORKLOADS, Workload, level_shapes
from .writers import WRITERS, Writer

BASELINE = "zarramid"


@dataclass(frozen=True)
class Run:
    workload: str
    writer: str
    seconds: float
    peak_bytes: int
    cpu_seconds: float
    read_bytes: int
    calls_per_block: float | None
    levels: int
    output_bytes: int


def _checked_levels(output: Path, workload: Workload, writer: Writer) -> int:
    source = inputs.pixels(workload.input)
    levels = check.open_levels(output)
    if not writer.picks_levels:
        check.shapes(levels, level_shapes(source.shape, workload.factors))
    check.encoding(levels[0], workload)
    check.pixels(levels, source, (check.EXACT if writer.exact else check.LOOSE)[workload.method])
    return len(levels)


def trial(workload: str, writer: str) -> Run:
    with inputs.scratch() as folder:
        output, result = folder / "image.ome.zarr", folder / "result.json"
        command = [sys.executable, "-P", "-m", f"{__package__}.trial", writer, workload, output, result]
        if status := subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            raise subprocess.CalledProcessError(status, f"{writer} on {workload}")
        try:
            levels = _checked_levels(output, WORKLOADS[workload], WRITERS[writer])
        except check.CheckError as error:
            raise check.CheckError(f"{writer} on {workload}: {error}") from None
        measured = json.loads(result.read_text())
        return Run(workload, writer, **measured, levels=levels, output_bytes=inputs.stored_bytes(output))


def _median_seconds(runs: list[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def _row(runs: list[Run], baseline: list[Run]) -> dict[str, str]:
    seconds = [run.seconds for run in runs]
    row = {
        "Writer": runs[0].writer,
        "Median (s)": f"{_median_seconds(runs):.3f}",
        "Range (s)": f"{min(seconds):.3f} to {max(seconds):.3f}",
    }
    if baseline:
        row[f"Ratio to {BASELINE}"] = f"{_median_seconds(runs) / _median_seconds(baseline):.2f}"
    row["Extra memory (MiB)"] = markdown.mebibytes(max(run.peak_bytes for run in runs))
    row["Output (MiB)"] = markdown.mebibytes(runs[0].output_bytes)
    row["Levels"] = str(runs[0].levels)
    if calls := [run.calls_per_block for run in runs if run.calls_per_block is not None]:
        row["Calls per block"] = f"{max(calls):.2f}"
    return row


def _by_writer(workload: str, runs: list[Run]) -> dict[str, list[Run]]:
    by_writer: dict[str, list[Run]] = {}
    for run in runs:
        if run.workload == workload:
            by_writer.setdefault(run.writer, []).append(run)
    return by_writer


def _report(workload: str, runs: list[Run]) -> str:
    by_writer = _by_writer(workload, runs)
    rows = [_row(own, by_writer.get(BASELINE, [])) for own in sorted(by_writer.values(), key=_median_seconds)]
    return f"### {workload}: {WORKLOADS[workload].summary}\n\n{markdown.table(rows)}\n"


def run(lineups: dict[str, list[str]], rounds: int, json_file: Path | None, plot_file: Path | None) -> None:
    """Run each workload's writers `rounds` times, and print a table for each workload."""
    runs: list[Run] = []
    for workload, writers in lineups.items():
        inputs.locate(WORKLOADS[workload].input)
        for round_ in range(rounds):
            # Each round starts with another writer, so that none always has the same place.
            first = round_ % len(writers)
            for writer in writers[first:] + writers[:first]:
                runs.append(trial(workload, writer))
                print(f"{workload} {round_ + 1}/{rounds} {writer}: {runs[-1].seconds:.3f} s", file=sys.stderr)
                if json_file:
                    json_file.write_text(json.dumps(list(map(asdict, runs)), indent=2) + "\n")
        print(_report(workload, runs), flush=True)
    if plot_file:
        medians = {
            workload: {writer: _median_seconds(own) for writer, own in _by_writer(workload, runs).items()}
            for workload in lineups
        }
        plot.draw(medians, plot_file)
