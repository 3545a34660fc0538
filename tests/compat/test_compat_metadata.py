"""Scripts for ome-zarr-py that make the levels, or the hierarchy, themselves."""

import dask
import numpy as np
import ome_zarr.io
import pytest
import zarr
from ome_zarr.reader import Reader

import zarramid as zm
from helpers import assert_levels, files, noise, ome, stored_levels
from lazy import Counted
from model import pyramid
from zarramid.compat.format import FormatV04, FormatV05
from zarramid.compat.io import parse_url
from zarramid.compat.scale import Scaler
from zarramid.compat.writer import (
    add_metadata,
    get_metadata,
    write_image,
    write_label_metadata,
    write_multiscale,
    write_multiscale_labels,
    write_multiscales_metadata,
    write_plate_metadata,
    write_well_metadata,
)

PIXELS = noise((32, 20))


@pytest.fixture(params=[FormatV04(), FormatV05()], ids=repr)
def root(request, out):
    return zarr.group(parse_url(out, mode="w", fmt=request.param).store)


def read_back(path):
    return next(Reader(ome_zarr.io.parse_url(path))())


@pytest.mark.parametrize("compute", [True, False])
def test_given_levels_are_computed_together(root, out, tmp_path, compute):
    counted = Counted(PIXELS, (16, 10), tmp_path)
    levels = [counted.array, counted.array[1::2, 1::2] + 1, PIXELS[:8, :5]]
    jobs = write_multiscale(levels, root, scale={"x": 0.5}, storage_options={"chunks": 8}, compute=compute)
    assert ("multiscales" in get_metadata(out)) == compute == (jobs == [])
    dask.compute(*jobs)
    counted.assert_once()
    root.attrs["later"] = 1
    assert_levels(out, [PIXELS, PIXELS[1::2, 1::2] + 1, PIXELS[:8, :5]])
    assert "metadata" not in ome(out)["multiscales"][0]
    level = zm.open_image(out).levels[2]
    assert (level.scale, level.translation, level.chunks) == ((4, 2), (1.5, 0.75), (8, 5))
    assert len(read_back(out).data) == 3


def test_given_levels_on_each_scheduler(out, tmp_path, scheduler):
    counted = Counted(PIXELS, (16, 10), tmp_path)
    jobs = write_multiscale_labels(Scaler(max_layer=1).nearest(counted.array), out, "cells", compute=False)
    dask.compute(*jobs, scheduler=scheduler)
    counted.assert_once()
    assert_levels(out / "labels/cells", [PIXELS, PIXELS[::2, ::2]])


def test_a_failure_leaves_no_image_and_an_image_is_not_replaced(root, out, tmp_path):
    before = files(out)
    failing = Counted(PIXELS[::2, ::2], 8, tmp_path, before=lambda _: 1 / 0).array
    with pytest.raises(ZeroDivisionError):
        write_multiscale([PIXELS, failing], root)
    assert files(out) == before
    write_multiscale([PIXELS], root, (4, 4), None, "yx")
    with pytest.raises(FileExistsError):
        write_multiscale([PIXELS + 1], root)
    assert_levels(out, [PIXELS])
    assert stored_levels(out)[0].chunks == (4, 4)


@pytest.mark.slow
def test_a_scaler_makes_levels_for_an_image_and_its_labels(root, out):
    scaler, colors = Scaler(max_layer=2), [{"label-value": 1, "rgba": [9, 9, 9, 255]}]
    write_multiscale(scaler.local_mean(PIXELS), root)
    write_multiscale_labels(scaler.func(PIXELS), root, "cells", label_metadata={"colors": colors})
    write_label_metadata(root["labels"], "cells", properties=[{"label-value": 1, "area": 2}])
    assert_levels(out, pyramid(PIXELS, (2, 2), 3))
    assert_levels(out / "labels/cells", pyramid(PIXELS, (2, 2), 3, "nearest"))
    assert ome(out / "labels")["labels"] == list(zm.open_image(out).labels) == ["cells"]
    entry = ome(out / "labels/cells")["image-label"]
    assert (entry["colors"], entry["properties"][0]["area"]) == (colors, 2)


def test_metadata_for_the_scripts_own_array(root, out):
    root.create_array("full", data=PIXELS)
    datasets = [{"path": "full", "coordinateTransformations": [{"type": "scale", "scale": [2, 3]}]}]
    write_multiscales_metadata(root, datasets, None, "yx", "mine")
    add_metadata(root, {"omero": {"channels": [{"label": "DAPI"}]}})
    add_metadata(out, {"omero": {"id": 1}})
    image = zm.open_image(out)
    assert (image.name, image.scale, image.channels[0].name) == ("mine", (2, 3), "DAPI")
    assert get_metadata(out)["omero"]["id"] == 1


@pytest.mark.slow
def test_a_plate(root, out):
    root.attrs["owner"] = "me"
    write_plate_metadata(root, ["A"], ["1", "2"], ["A/1", {"path": "A/2"}], field_count=1, name="screen")
    for column in (1, 2):
        well = root.require_group("A").require_group(str(column))
        write_well_metadata(well, ["0"])
        write_image(image=PIXELS * column, group=well.require_group("0"), axes="yx")
    assert ome(out)["plate"]["wells"][1] == {"path": "A/2", "rowIndex": 0, "columnIndex": 1}
    assert zarr.open_group(out).attrs["owner"] == "me"
    np.testing.assert_array_equal(read_back(out).data[0], np.hstack([PIXELS, PIXELS * 2]))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda out: write_plate_metadata(out, ["A", "A"], ["1"], ["A/1"]), "rows"),
        (lambda out: write_plate_metadata(out, ["A"], ["1"], ["B/1"]), "B/1"),
        (lambda out: write_plate_metadata(out, ["A"], ["1"], [{"path": "A/1", "rowIndex": 3}]), "rowIndex"),
        (lambda out: write_well_metadata(out, [0]), "images"),
        (lambda out: write_multiscale([noise((4, 4, 3))], out, axes="yxc"), "order"),
        (lambda out: write_multiscale([], out), "pyramid"),
        (lambda out: write_multiscales_metadata(out, [{"path": "0"}], axes="yx"), "one scale"),
    ],
)
def test_refusals_write_nothing(out, call, named):
    with pytest.raises(ValueError, match=named):
        call(out)
    assert not out.exists()
