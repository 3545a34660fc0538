"""A rewrite changes only what was asked."""

import numpy as np
import ome_zarr.writer
import pytest
import zarr

import zarramid as zm
from helpers import assert_levels, assert_same_bits, cli, edit_json, files, message_of, noise, ome

PIXELS = noise((2, 48, 60))
IDS = PIXELS[0] % 4
OPTIONS = {"axes": "cyx", "name": "gut", "scale": 0.3, "translation": 7, "units": "um", "method": "max"}
OPTIONS |= {
    "factors": {"y": 2, "x": 3},
    "levels": 3,
    "chunks": (1, 8, 12),
    "codec": "gzip:2",
    "fill_value": 5,
}
OPTIONS["channels"] = [zm.Channel("DAPI", "0000FF"), zm.Channel("GFP", "12AB34")]
STORAGE = {"0.4": {"version": "0.4"}, "0.6": {"version": "0.6", "shards": (1, 48, 60), "checksum": False}}


@pytest.mark.slow
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(
    "change",
    [
        {"chunks": (1, 16, 6)},
        {"codec": "zstd"},
        {"levels": 2},
        {"method": "min"},
        {"scale": 2},
        {"name": "lung"},
    ],
)
def test_converting_in_place_changes_one_thing(change, storage, tmp_path, out):
    options = OPTIONS | STORAGE[storage]
    zm.write_image(PIXELS, out, **options)
    ((key, value),) = change.items()
    cli("convert", out, out, "--overwrite", f"--{key}={','.join(map(str, np.atleast_1d(value)))}")
    assert files(out) == files(zm.write_image(PIXELS, tmp_path / "expected", **options | change).path)


SOURCES = {
    "dask": lambda image: image.to_dask() + 1,
    "xarray": lambda image: image.to_xarray() + 1,
    "numpy": lambda image: image[...] + 1,
    "map_blocks": lambda image: zm.map_blocks(lambda block: block + 1, image),
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("source", SOURCES)
def test_new_pixels_change_only_pixels_and_contrast(source, storage, tmp_path, out):
    options = OPTIONS | STORAGE[storage] | {"scale": 0.25}
    image = zm.write_image(PIXELS, out, **options)
    zm.write_image(SOURCES[source](image), out, overwrite=True)
    expected = zm.write_image(PIXELS + 1, tmp_path / "expected", **options)
    assert files(out) == files(expected.path)


def test_pixels_of_another_shape_inherit_no_settings(out):
    zm.write_image(PIXELS, out, **OPTIONS)
    image = zm.write_image(PIXELS[0], out, overwrite=True)
    assert (image.scale, image.name, len(image.levels)) == ((1, 1), "image", 1)


def test_an_image_keeps_its_own_coordinates_over_another(tmp_path, out):
    zm.write_image(PIXELS, out, **OPTIONS)
    image = zm.write_image(zm.write_image(PIXELS, tmp_path / "in", axes="cyx"), out, overwrite=True)
    assert (image.scale, image.translation) == ((1, 1, 1), (0, 0, 0))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(64, 60), (401, 399)])
@pytest.mark.parametrize(
    ("theirs", "ours"), [("nearest", "nearest"), ("local_mean", "mean"), ("resize", "mean")]
)
def test_another_tools_pyramid_keeps_its_kind_of_method(theirs, ours, shape, out):
    ome_zarr.writer.write_image(
        noise(shape) % 3 * 100, zarr.create_group(out), axes="yx", method=theirs, scale_factors=(2, 4)
    )
    assert f"by the method {ours}" in cli("convert", out, out, "--overwrite", "--chunks=16").stderr
    levels = zm.open_image(out).levels
    assert len(levels) == 3 and (set(np.unique(levels[2][...])) == {0, 100, 200}) == (ours == "nearest")


def test_a_max_pyramid_is_known_without_its_marker(out):
    levels = [level[...] for level in zm.write_image(PIXELS, out, **OPTIONS).levels]
    edit_json(
        out / "zarr.json", lambda it: it["attributes"]["ome"]["multiscales"][0].update(type="", metadata={})
    )
    cli("convert", out, out, "--overwrite", "--chunks=16")
    assert_levels(out, levels)


def test_a_new_pyramid_keeps_its_method_factors_and_levels(out):
    before = files(zm.write_image(PIXELS, out, labels={"ids": IDS}, **OPTIONS).path)
    cli("pyramid", out)
    assert files(out) == before


def test_labels_and_arrays_keep_their_storage(tmp_path, out):
    image = zm.write_image(PIXELS, out, **OPTIONS)
    for write in (
        lambda *ids, **options: zm.write_labels(*ids, image, "ids", **options).path,
        lambda *ids, **options: zm.write_array(*ids, tmp_path / "array", **options) and tmp_path / "array",
    ):
        before = files(write(IDS, chunks=5, codec="zstd:4"))
        assert files(write(IDS, overwrite=True)) == before


@pytest.mark.slow
@pytest.mark.parametrize("how", ["pyramid", "in place", "copy", "array"])
@pytest.mark.parametrize("form", ["csv", "json", "anndata"])
def test_a_new_pixel_size_leaves_regions_on_their_pixels(form, how, tmp_path, out):
    ngio = pytest.importorskip("ngio")
    zm.write_image(PIXELS, out, axes="cyx", scale=0.5, units="um")
    roi = ngio.Roi.from_values(name="a", slices={"y": (2.0, 5.0), "x": (3.5, 6.0), "z": (0.0, 1.0)})
    ngio.open_ome_zarr_container(out).add_table("rois", ngio.tables.RoiTable(rois=[roi]), backend=form)
    before, result = zm.open_image(out).rois["rois"], tmp_path / "copy" if how == "copy" else out
    assert before["a"][1:] == (slice(4, 14), slice(7, 19))
    if how == "array":
        zm.write_image(PIXELS, out, overwrite=True, scale={"y": 1.3, "x": 0.11})
    else:
        arguments = {"pyramid": ["pyramid", out], "copy": ["convert", out, result]}
        cli(*arguments.get(how, ["convert", out, out, "--overwrite"]), "--scale", "y=1.3,x=0.11")
    assert zm.open_image(result).rois["rois"] == before
    container = ngio.open_ome_zarr_container(result)
    assert_same_bits(container.get_image().get_roi(container.get_table("rois").get("a")), PIXELS[before["a"]])


def test_colours_and_properties_go_with_their_ids(tmp_path, out):
    def described(labels):
        return {"colors", "properties"} & ome(labels.path)["image-label"].keys()

    image = zm.write_image(PIXELS, out, **OPTIONS)
    for source in (IDS + 1, lambda old: old.to_dask() + 1, lambda old: zm.map_blocks(np.sign, old)):
        old = zm.write_labels(
            IDS, image, "ids", colors={1: "FF0000"}, properties={1: {"a": 1}}, overwrite=True
        )
        assert len(described(zm.write_labels(old, image, "ids", chunks=9, overwrite=True))) == 2
        assert not described(
            zm.write_labels(source(old) if callable(source) else source, image, "ids", overwrite=True)
        )


@pytest.mark.parametrize("write", ["write_labels", "segment", "create_labels", "write_image"])
def test_a_feature_table_is_not_kept_when_its_label_ids_change(write, out):
    image = zm.write_image(PIXELS, out, labels={"ids": IDS, "other": IDS}, **OPTIONS)
    tables = zarr.create_group(out / "tables", attributes={"tables": ["areas", "others"]})
    for name, labels in [("areas", "ids"), ("others", "other")]:
        tables.create_group(
            name, attributes={"type": "feature_table", "region": {"path": f"../labels/{labels}"}}
        )
    zm.write_labels(image.labels["ids"], image, "ids", chunks=9, overwrite=True)
    replace = {
        "write_labels": lambda **options: zm.write_labels(IDS + 1, image, "ids", **options),
        "segment": lambda **options: zm.segment(lambda it: it > 50, image, "ids", channel=0, **options),
        "create_labels": lambda **options: zm.create_labels(image, "ids", **options).close(),
        "write_image": lambda **options: zm.write_image(PIXELS, out, labels={"ids": IDS + 1}, **options),
    }[write]
    before = files(out)
    message = message_of((ValueError, FileExistsError), replace, overwrite=True)
    assert "areas" in message and "drop" in message and files(out) == before
    replace(overwrite=True, children="drop")
    assert not (out / "tables/areas").exists()
    if write != "write_image":
        assert zarr.open_group(out / "tables").attrs["tables"] == ["others"]
