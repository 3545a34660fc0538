"""New lower levels over a stored level 0."""

import shutil

import ngff_zarr
import numpy as np
import pytest
import zarr

import model
import zarramid as zm
from helpers import assert_levels, cli, edit_json, files, noise, ome

PIXELS, IDS = noise((2, 37, 35)), noise((37, 35), "uint8", seed=1) % 3


@pytest.mark.parametrize("storage", [{"version": "0.4", "codec": "gzip:2"}, {"shards": 32, "shuffle": "bit"}])
@pytest.mark.parametrize("levels_before", [1, 3, 6])
def test_it_equals_a_direct_write_and_leaves_level_0_alone(storage, levels_before, tmp_path, out):
    options = dict(axes="cyx", chunks=16, labels={"ids": IDS}, attrs={"mine": 1}, **storage)
    zm.write_image(PIXELS, tmp_path / "direct", levels=4, factors=3, method="max", **options)
    zm.write_image(PIXELS, out, levels=levels_before, **options)
    stamps = {path: path.stat().st_mtime_ns for path in (out / "0").rglob("*")}
    zm.build_pyramid(out, levels=4, factors=3, method="max")
    assert files(out) == files(tmp_path / "direct")
    assert stamps == {path: path.stat().st_mtime_ns for path in (out / "0").rglob("*")}


def test_it_keeps_the_method_and_works_from_the_command_line(out):
    zm.write_image(PIXELS, out, axes="cyx", method="min")
    cli("pyramid", out, "--levels", 3)
    assert_levels(out, model.pyramid(PIXELS, (1, 2, 2), 3, "min"))


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_another_tools_image_gets_our_levels(version, out):
    image = ngff_zarr.to_ngff_image(PIXELS, dims=list("cyx"), scale={"y": 0.5, "x": 0.5}, name="theirs")
    scales = ngff_zarr.to_multiscales(image, [2, 4, 8], method=ngff_zarr.Methods.DASK_BIN_SHRINK, chunks=16)
    ngff_zarr.to_ngff_zarr(str(out), scales, version=version)
    zarr.open_group(out, use_consolidated=False).attrs["mine"] = 1
    assert len(zm.write_labels(IDS, out, "ids").levels) == 4

    rebuilt = zm.build_pyramid(out, levels=3)
    assert_levels(out, model.pyramid(PIXELS, (1, 2, 2), 3))
    assert_levels(out / "labels/ids", model.pyramid(IDS, (2, 2), 3, "mode_nonzero"))
    assert (rebuilt.name, rebuilt.attrs, rebuilt.levels[2].scale) == ("theirs", {"mine": 1}, (1, 2, 2))
    assert len(ome(out)["omero"]["channels"]) == 2
    assert sorted(path.name for path in out.iterdir() if path.is_dir()) == ["1", "2", "labels", "scale0"]
    np.testing.assert_array_equal(ngff_zarr.from_ngff_zarr(str(out)).images[2].data, rebuilt.levels[2])


def test_labels_follow_new_coordinates(out):
    zm.write_image(PIXELS, out, axes="cyx", labels={"ids": IDS}, levels=2)
    image = zm.build_pyramid(out, levels=2, scale=0.3, translation=5, units="um")
    labels = image.labels["ids"]
    assert (labels.scale, labels.translation, labels.units) == ((0.3, 0.3), (5, 5), image.units[1:])


def test_a_label_image_on_its_own_keeps_its_images_levels(out):
    labels = zm.write_image(PIXELS, out, axes="cyx", labels={"ids": IDS}, levels=3).labels["ids"]
    zm.build_pyramid(labels, method="nearest")
    assert_levels(labels.path, model.pyramid(IDS, (2, 2), 3, "nearest"))
    with pytest.raises(ValueError, match="as many levels"):
        zm.build_pyramid(labels, levels=2)


def test_a_foreign_folder_in_a_levels_place_is_never_replaced(out):
    zm.write_image(PIXELS, out, axes="cyx")
    (out / "1").mkdir()
    (out / "1/notes.txt").write_text("mine")
    before = files(out)
    with pytest.raises(FileExistsError, match="not one of the old levels"):
        zm.build_pyramid(out, levels=2)
    assert files(out) == before


def test_a_corrupt_level_0_keeps_the_old_levels(out):
    zm.write_image(PIXELS, out, axes="cyx", levels=2, chunks=16)
    (out / "0/c/1/2/2").write_bytes(b"rubbish")
    before = files(out)
    with pytest.raises(zm.FormatError, match="0/c/1/2/2"):
        zm.build_pyramid(out, levels=3)
    assert files(out) == before


def test_other_metadata_survives(out):
    def annotate(document):
        entries = document["attributes"]["ome"]
        entries["multiscales"][0]["custom"] = 1
        entries["omero"] |= {"id": 7, "rdefs": {"model": "greyscale"}}

    zm.write_image(noise((40, 40)), out)
    edit_json(out / "zarr.json", annotate)
    zm.build_pyramid(out, levels=2, channels=["DAPI"])
    omero = ome(out)["omero"]
    assert (omero["id"], omero["rdefs"], omero["channels"][0]["label"]) == (7, {"model": "greyscale"}, "DAPI")
    assert ome(out)["multiscales"][0]["custom"] == 1


def test_missing_lower_levels_are_made_again(tmp_path, out):
    zm.write_image(noise((40, 40)), out, levels=4)
    whole = files(out)
    shutil.rmtree(out / "1")
    (out / "3/zarr.json").unlink()
    with pytest.warns(UserWarning, match=r'levels \["1", "3"\] are missing'):
        assert len(zm.open_image(out).levels) == 2
    zm.build_pyramid(out, levels=4)
    assert files(out) == whole
