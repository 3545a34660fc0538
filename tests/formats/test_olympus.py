"""Olympus VSI, OIR and OIF. There are no public files here, so these are generated."""

import shutil

import numpy as np
import oiffile
import pytest

import zarramid as zm
from helpers import assert_same_bits, cli, coordinates, looks, message_of, noise
from microscopes import write_oif, write_oir, write_vsi

PIXELS = noise((2, 3, 20, 40))
VOXELS = {"z": (2, 0, "micrometer"), "y": (0.5, 0, "micrometer"), "x": (0.5, 0, "micrometer")}


def test_a_vsi_has_the_pixels_of_its_tile_files_and_not_its_preview(tmp_path, out):
    colors = noise((30, 20, 3), "uint8")
    path = write_vsi(tmp_path / "slide.vsi", Label=colors[:9], cells=PIXELS, tissue=colors)
    cells, tissue = zm.convert(path, out)
    assert_same_bits(cells[...], PIXELS)
    assert_same_bits(tissue[...], colors.transpose(2, 0, 1))
    assert (cells.name, [channel.name for channel in cells.channels]) == ("cells", ["dye 0", "dye 1"])
    assert coordinates(tissue) == {"y": (0.25, 400, "micrometer"), "x": (0.25, 300, "micrometer")}
    assert looks(tissue)[0] == ("red", "FF0000", (0, 255))
    assert_same_bits(zm.open_image(path, series=1)[1:, 5:25, 3], colors[5:25, 3, 1:].T)


def test_a_vsi_without_its_folder_is_refused(tmp_path, out):
    path = write_vsi(tmp_path / "slide.vsi", cells=PIXELS)
    assert "Give the .vsi file" in cli("convert", tmp_path / "_slide_/stack1/frame_t.ets", out, code=1).stderr
    shutil.rmtree(tmp_path / "_slide_")
    assert '"_slide_"' in cli("convert", path, out, code=1).stderr and not out.exists()
    assert "only previews" in cli("convert", path, out, "--lenient").stderr
    assert zm.open_image(out)[...].ravel().tolist() == list(range(8))


def test_a_vsi_that_lacks_one_of_its_images_is_refused(tmp_path):
    path = write_vsi(tmp_path / "slide.vsi", first=PIXELS, second=PIXELS)
    (tmp_path / "_slide_/stack2/frame_t.ets").unlink()
    assert "stack2" in message_of(zm.FormatError, zm.open_image, path)
    (tmp_path / "_slide_/stack2").rmdir()
    assert "stack2 is missing" in message_of(zm.FormatError, zm.open_image, path)


def test_an_oif_is_read_as_by_oiffile(tmp_path, out):
    path = write_oif(tmp_path / "scan.oif", PIXELS)
    image = zm.write_image(path, out)
    assert_same_bits(image[...], oiffile.imread(path))
    assert coordinates(image) == VOXELS and looks(image)[1][:2] == ("dye 1", "00FF00")


@pytest.mark.parametrize("lost", ["C002Z002", "*Z002", "*Z003"])
def test_an_oif_that_lacks_planes_is_refused(lost, tmp_path):
    path = write_oif(tmp_path / "scan.oif", PIXELS)
    for plane in tmp_path.glob(f"scan.oif.files/s_{lost}.tif"):
        plane.unlink()
    assert "incomplete" in message_of(zm.FormatError, zm.open_image, path)


def test_an_oir_is_read_with_its_coordinates(tmp_path, out):
    image = zm.write_image(write_oir(tmp_path / "scan.oir", PIXELS), out)
    assert np.array_equal(image[...], PIXELS) and coordinates(image) == VOXELS
    assert [channel.name for channel in image.channels] == ["dye 0", "dye 1"]
