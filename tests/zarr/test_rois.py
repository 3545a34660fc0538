"""ROI tables of other writers."""

from pathlib import Path

import numpy as np
import pytest

import zarramid as zm
from helpers import cli, noise, write_table

PIXELS = noise((2, 3, 40, 60))
EXPECTED = {"left": np.s_[0:2, 0:3, 0:40, 0:30], "right": np.s_[0:2, 1:3, 10:40, 30:60]}


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize("backend", [None, "csv", "json"])
def test_the_tables_of_ngio(backend, version, tmp_path, out):
    import ngio
    from ngio.tables import RoiTable

    image = zm.write_image(PIXELS, out, axes="czyx", scale=(1, 2, 0.325, 0.325), units="um", version=version)
    places = {
        "left": {"z": (0, 6), "y": (0, 13), "x": (0, 9.75)},
        "right": {"z": (2, 4), "y": (3.25, 9.75), "x": (9.75, 9.75)},
    }
    table = RoiTable([ngio.Roi.from_values(name=name, slices=place) for name, place in places.items()])
    ngio.open_ome_zarr_container(out).add_table("halves", table, **({"backend": backend} if backend else {}))
    assert dict(image.rois) == {"halves": EXPECTED}

    seen = {}
    zm.map_blocks(lambda a, block: seen.setdefault(block.name, a), image, blocks="halves")[0]
    assert {name: pixels.shape[1:] for name, pixels in seen.items()} == {
        "left": (3, 40, 30),
        "right": (2, 30, 30),
    }

    for other in ("0.4", "0.5"):
        cli("convert", out, tmp_path / other, "--version", other)
        copy = ngio.open_ome_zarr_container(tmp_path / other)
        right = copy.get_image().get_roi_as_numpy(copy.get_table("halves").get("right"))
        np.testing.assert_array_equal(right, PIXELS[EXPECTED["right"]])
        assert zm.open_image(tmp_path / other).rois["halves"] == EXPECTED


def test_a_table_of_fractal(data):
    (image,) = zm.open_plate(data / "fractal-tasks-core/plate_ones.zarr").wells["B/03"]
    fields = image.rois["FOV_ROI_table"]
    assert [field[2:] for field in fields.values()] == [np.s_[0:2160, 0:2560], np.s_[2160:4320, 0:2560]]
    with pytest.raises(KeyError, match=r"no ROI table 'nuclei', only \['FOV_ROI_table'\]"):
        image.rois["nuclei"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_csv_table_as_a_spreadsheet_saves_it(separator, encoding, tmp_path, out):
    zm.write_image(PIXELS[0, 0], out, units="um")
    write_table(out, "fields", {"left": (0, 0, 40, 30), "größer": (10.0, 30, 30, 30)})
    file = out / "tables/fields/table.csv"
    file.write_bytes(file.read_text("utf-8").replace(",", separator).replace("\n", "\r\n").encode(encoding))
    expected = [np.s_[0:40, 0:30], np.s_[10:40, 30:60]]
    assert list(zm.open_image(out).rois["fields"].values()) == expected

    copy = zm.convert(out, tmp_path / "copy", scale=2)
    assert list(copy.rois["fields"].values()) == expected
    text = (tmp_path / "copy/tables/fields/table.csv").read_text(
        "cp1252" if encoding == "cp1252" else "utf-8"
    )
    assert f"größer{separator}20.0{separator}60.0" in text


@pytest.mark.slow
def test_regions_round_to_the_pixels_that_ngio_reads(out):
    import ngio
    from ngio.tables import RoiTable

    image, random = zm.write_image(PIXELS[0, 0], out, scale=0.325, units="um"), np.random.default_rng(0)
    # Some are whole pixels but for a small error, and some reach beyond the image.
    numbers = random.integers(1, 36, (200, 2, 2)) + random.choice(
        [0, 0.004, -0.004, 0.02, 0.3, 0.5, 0.9], (200, 2, 2)
    )
    places = [{"y": tuple(y), "x": tuple(x), "z": (0, 1)} for y, x in (numbers * 0.325).tolist()]
    table = RoiTable([ngio.Roi.from_values(name=str(n), slices=place) for n, place in enumerate(places)])
    theirs = ngio.open_ome_zarr_container(out)
    theirs.add_table("boxes", table, backend="csv")
    ours, reader = image.rois["boxes"], theirs.get_image()
    for roi in table.rois():
        np.testing.assert_array_equal(image[ours[roi.name]], reader.get_roi_as_numpy(roi))


@pytest.mark.parametrize("scheduler", [None, "threads"])
def test_a_chunk_is_read_once_for_all_regions_in_it(scheduler, tmp_path, out):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    if not Path("/proc/self/io").exists():
        pytest.skip("only Linux counts the bytes that a process reads")
    pixels = noise((1024, 2048))
    image = zm.write_image(pixels, tmp_path / "in", units="um", levels=1, chunks=1024, codec="none")
    corners = np.random.default_rng(0).integers(0, (1020, 2040), (500, 2))
    write_table(image.path, "cells", {f"cell {n}": (y, x, 9, 9) for n, (y, x) in enumerate(corners)})
    mask = np.zeros(pixels.shape, bool)
    for y, x in corners:
        mask[y : y + 9, x : x + 9] = True
    for function, dtype, expected in [
        (np.negative, None, np.where(mask, -pixels, pixels)),
        (np.isfinite, bool, mask),
    ]:
        source = zm.map_blocks(function, image, blocks="cells", halo=2, dtype=dtype)
        before = bytes_read()
        written = zm.write_image(source, out, levels=1, overwrite=True, scheduler=scheduler)
        assert bytes_read() - before < 3 * pixels.nbytes
        np.testing.assert_array_equal(written[...], expected)
