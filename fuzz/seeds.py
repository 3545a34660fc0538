"""Writes small, sound inputs for each target into corpus/. It needs the environment of the tests."""

import shutil
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import ngio
import numpy as np
import tifffile
import zarr

import zarramid as zm

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests/support"))
import tiffs  # noqa: E402
import yokogawa  # noqa: E402

PIXELS = np.arange(2 * 6 * 8, dtype="uint16").reshape(2, 6, 8)
SMALL = {"axes": "cyx", "levels": 2, "chunks": (1, 4, 4)}


def bundle(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return b"".join(f"\n==FILE {path.relative_to(folder)}\n".encode() + path.read_bytes() for path in files)


def inputs_of_tests(work: Path, *modules: str) -> Iterator[Path]:
    """Runs tests of `tests/formats`, and yields the folder of each that left only small input files."""
    tests = [HERE.parent / f"tests/formats/test_{module}.py" for module in modules]
    options = ["-q", "-m", "not slow", "--basetemp", work, "-o", "tmp_path_retention_policy=all"]
    subprocess.run([sys.executable, "-m", "pytest", *options, *tests], check=True)
    for folder in sorted(path for path in work.iterdir() if not path.is_symlink()):
        for output in list(folder.glob("*.zarr")):
            shutil.rmtree(output)
        if sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 70_000:
            yield folder


def single_files(work: Path) -> Iterator[Path]:
    for folder in inputs_of_tests(work / "tests", "tiff_dialects", "tiff_codecs"):
        yield from (path for path in folder.iterdir() if path.is_file())
    for seed in range(300):
        tiffs.write(work / f"{seed}.tif", seed)
    (work / "a.png").write_bytes(imagecodecs.png_encode(PIXELS[0]))
    np.save(work / "a.npy", PIXELS)
    zm.pack(zm.write_image(PIXELS, work / "image", **SMALL), work / "a.ozx")
    with zipfile.ZipFile(work / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (work / "image").rglob("*"):
            archive.write(path, path.relative_to(work))
    yield from (path for path in work.iterdir() if path.is_file() and path.stat().st_size < 30_000)


def stores(work: Path) -> Iterator[Path]:
    forms = [("0.4", "none", None), ("0.5", "blosc-lz4", "json"), ("0.5", "zstd", None), ("0.6", "gzip", "")]
    for number, (version, codec, backend) in enumerate(forms):
        options = {**SMALL, "version": version, "codec": codec, "shards": (1, 8, 8) if number % 2 else None}
        image = zm.write_image(PIXELS, work / str(number), labels={"a": PIXELS[:1]}, units="um", **options)
        if backend != "":
            container = ngio.open_ome_zarr_container(image.path)
            container.add_table("t", container.build_image_roi_table(), backend=backend or "anndata")
        yield Path(image.path)
    for number, settings in enumerate([{"zarr_format": 2, "order": "F"}, {"shards": (2, 6, 8)}]):
        zarr.create_array(work / f"array{number}", data=PIXELS, chunks=(1, 3, 4), **settings)
        yield work / f"array{number}"
    plate = zm.write_plate({"B/03": PIXELS}, work / "plate", **SMALL)
    yield from [Path(plate.path), Path(plate.wells["B/03"][0].path)]


def folders(work: Path) -> Iterator[Path]:
    for folder in inputs_of_tests(
        work / "tests", "czi", "nd2", "lif", "olympus", "deltavision", "hdf5_and_n5"
    ):
        # BigDataViewer's XML is opened rather than its pixels.
        for main in sorted(folder.glob("[!_]*"), key=lambda path: (path.suffix != ".xml", path.name))[:1]:
            (folder / "pattern").write_text(main.name)
            yield folder
    records = yokogawa.grid(fields=(1, 2), planes=1)
    failure = {"Type": "ERR", "Row": 2, "Column": 3, "FieldIndex": 3, "X": 1, "Y": 2}
    timed = [it | {"TimePoint": t, "Time": f"2025-01-01T10:0{t}:00Z"} for t in (1, 2) for it in records[:1]]
    for number, own in enumerate([[*records, failure], timed]):
        yield yokogawa.make(work / f"plate{number}", own, "png").path
    for number, pattern in enumerate(["", "a_t{t}_[y-z]{z:02}*.tif", "a_{c}_?{s}.tif"]):
        (folder := work / f"planes{number}").mkdir()
        (folder / "pattern").write_text(pattern)
        for t, z in np.ndindex(2, 2):
            tifffile.imwrite(folder / f"a_t{t}_z{z}.tif", PIXELS[0], metadata=None)
        yield folder
    (folder := work / "set").mkdir()
    (folder / "pattern").write_text(tiffs.write_set(folder, PIXELS).name)
    yield folder


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for target, make in {"file": single_files, "store": stores, "folder": folders}.items():
        (corpus := HERE / "corpus" / target).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as work:
            for number, path in enumerate(make(Path(work))):
                (corpus / f"seed-{number}").write_bytes(bundle(path) if path.is_dir() else path.read_bytes())
