"""Scripts for ome-zarr-py that let the writer make the levels."""

import copy
import os
import subprocess
import sys

import dask
import dask.array as da
import numcodecs
import numpy as np
import ome_zarr.io
import pytest
import zarr
from ome_zarr.reader import Reader
from zarr.codecs import BloscCodec, ZstdCodec

import zarramid as zm
from helpers import assert_levels, files, noise, ome, stored_levels
from lazy import Counted
from model import pyramid
from zarramid.compat import CurrentFormat, Scaler, parse_url, write_image, write_labels
from zarramid.compat.format import FormatV03, FormatV04
from zarramid.compat.scale import Methods

PIXELS = noise((33, 20))
TRANSFORMATIONS = [
    [{"type": "scale", "scale": [0.5, 0.25]}],
    [{"type": "scale", "scale": [1.0, 0.5]}, {"type": "translation", "translation": [3.0, 4.0]}],
]


def new_group(path, **settings):
    return zarr.group(parse_url(path, mode="w", **settings).store)


def read_back(path):
    return next(node for node in Reader(ome_zarr.io.parse_url(path))() if node.data)


def transformations(path):
    return [level["coordinateTransformations"] for level in ome(path)["multiscales"][0]["datasets"]]


@pytest.mark.parametrize("is_labels", [False, True])
def test_a_lazy_script_for_0_9(out, tmp_path, is_labels):
    counted = Counted(PIXELS, (16, 10), tmp_path)
    lazy = counted.array
    g = zarr.group(parse_url(out, mode="w").store)
    if is_labels:
        result = write_labels(
            labels=lazy,
            group=g,
            name="cells",
            scaler=Scaler(max_layer=1, method="nearest"),
            coordinate_transformations=TRANSFORMATIONS,
            storage_options={"dimension_separator": "/"},
            axes=["y", "x"],
        )
        assert ome(out / "labels")["labels"] == ["cells"]
        out = out / "labels/cells"
    else:
        result = write_image(
            image=lazy,
            group=g,
            scaler=Scaler(max_layer=1, method="nearest"),
            coordinate_transformations=TRANSFORMATIONS,
            storage_options={"dimension_separator": "/"},
            axes=["y", "x"],
        )
    assert result == []
    counted.assert_once()
    assert_levels(out, [PIXELS, PIXELS[::2, ::2]])
    assert transformations(out) == TRANSFORMATIONS
    np.testing.assert_array_equal(read_back(out).data[1], zm.open_image(out).levels[1][...])


@pytest.mark.parametrize("storage", [None, {"compressor": None, "checksum": False}])
@pytest.mark.parametrize("load", [da.from_zarr, zarr.open_array])
def test_the_stored_level_0_gives_the_same_folder(tmp_path, storage, load):
    first, second = tmp_path / "first", tmp_path / "second"
    pixels = np.random.default_rng(0).random((3, 100, 100))
    write_image(pixels, new_group(first), axes=["c", "x", "y"], fmt=CurrentFormat(), storage_options=storage)
    stored = load(str(first / "0"))
    write_image(stored, new_group(second), axes=["c", "x", "y"], fmt=CurrentFormat(), storage_options=storage)
    assert files(first) == files(second)
    assert [level.shape for level in read_back(second).data] == [(3, n, n) for n in (100, 50, 25, 13, 7)]
    assert zm.open_image(second).axes == "cxy"
    assert (stored_levels(second)[4].compressors == ()) == bool(storage)


@pytest.mark.parametrize("settings", [{}, {"fmt": FormatV04()}])
def test_omero_is_set_afterwards(out, settings):
    pixels, omero = noise((50, 128, 128), "uint8"), {"channels": [{"color": "00FFFF", "label": "random"}]}
    os.mkdir(out)
    store = parse_url(out, mode="w").store
    root = zarr.group(store=store)
    write_image(image=da.from_array(pixels), group=root, chunks=(1, 128, 128), axes="zyx", **settings)
    before = zarr.open_group(out, mode="r").attrs.asdict()
    root.attrs["omero"] = omero
    assert zarr.open_group(out, mode="r").attrs.asdict() == {**before, "omero": omero}
    assert zm.open_image(out).version == ("0.4" if settings else "0.5")
    assert stored_levels(out)[0].chunks == (1, 128, 128)
    np.testing.assert_array_equal(read_back(out).data[0], pixels)


def test_the_group_decides_the_version(tmp_path):
    write_image(PIXELS, new_group(tmp_path / "a", fmt=FormatV04()))
    write_image(PIXELS, str(tmp_path / "b"), fmt=FormatV04())
    empty = new_group(tmp_path / "c")
    write_image(PIXELS, empty, fmt=FormatV04())
    assert files(tmp_path / "a") == files(tmp_path / "b") == files(tmp_path / "c")
    assert parse_url(tmp_path / "a").fmt == FormatV04()
    with pytest.raises(ValueError, match="fmt=FormatV05 needs Zarr v3"):
        write_image(PIXELS, empty.create_group("inner"), fmt=CurrentFormat())


@pytest.mark.parametrize(
    ("args", "keywords", "factor", "levels", "method"),
    [
        ((), {}, 2, 5, "mean"),
        ((), {"scaler": None}, 2, 1, "mean"),
        ((), {"scaler": None, "method": Methods.NEAREST}, 2, 5, "nearest"),
        ((), {"scale_factors": [3, 9], "method": "local_mean"}, 3, 3, "mean"),
        ((), {"scale_factors": [{"z": 1, "y": 4, "x": 4}]}, 4, 2, "mean"),
        ((None,), {}, 2, 1, "mean"),
        ((Scaler(downscale=3, max_layer=2), (8, 8), CurrentFormat(), "yx"), {}, 3, 3, "nearest"),
        (([2, 4], "named", Methods.NEAREST, None, CurrentFormat(), "yx"), {}, 2, 3, "nearest"),
    ],
)
def test_level_arguments_of_both_ome_zarr_releases_work(out, args, keywords, factor, levels, method):
    write_image(PIXELS, out, *args, **keywords)
    assert_levels(out, pyramid(PIXELS, (factor, factor), levels, method))


def test_storage_for_each_level_leaves_the_arguments_alone(out):
    arguments = {
        "storage_options": [
            {"chunks": 4, "shards": (8, 8), "compressors": [BloscCodec(cname="lz4", shuffle="bitshuffle")]},
            {"chunks": (5,), "compressor": numcodecs.GZip(2), "dimension_separator": "."},
            {"compressor": ZstdCodec(level=7)},
        ],
        "scale_factors": [{"x": 2}, {"x": 4}],
        "axes": [{"name": "y", "type": "space", "unit": "micrometer"}, {"name": "x"}],
        "axes_units": {"x": "micrometer"},
        "scale": {"x": 0.5},
        "metadata": {"omero": {"channels": [{"label": "DAPI"}]}, "by": "me"},
    }
    before = copy.deepcopy(arguments)
    write_image(PIXELS, out, **arguments)
    assert arguments == before
    first, second, third = stored_levels(out)
    assert (first.chunks, first.shards, second.chunks, second.shards) == ((4, 4), (8, 8), (33, 5), None)
    assert first.compressors[0].to_dict()["configuration"]["shuffle"] == "bitshuffle"
    assert (second.compressors[0].level, third.compressors[0].level) == (2, 7)
    assert (out / "1/c.0.1").exists()
    image = zm.open_image(out)
    assert (image.scale, image.units) == ((1, 0.5), ("micrometer",) * 2)
    assert image.channels[0].name == "DAPI" and image.channels[0].window
    assert ome(out)["multiscales"][0]["metadata"].keys() == {"method", "kwargs", "by"}


def test_values_follow_their_axes_when_channels_come_last(out):
    listed = [[{"type": "scale", "scale": [2, 3, 1]}]]
    write_image(noise((8, 6, 3)), out, None, (4, 2, 1), axes="yxc", coordinate_transformations=listed)
    assert (zm.open_image(out).scale, stored_levels(out)[0].chunks) == ((1, 2, 3), (1, 4, 2))


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"scaler": Scaler(method="gaussian")}, "gaussian"),
        ({"scaler": Scaler(in_place=True)}, "in_place"),
        ({"scaler": Scaler(), "scale_factors": [2]}, "disagree"),
        ({"method": Methods.ZOOM}, "zoom"),
        ({"scale_factors": [2, 3]}, "scale_factors has 3"),
        ({"fmt": FormatV03()}, "FormatV03"),
        ({"axes": ["y", "angle"]}, "angle"),
        ({"scale": {"z": 2}}, "scale names"),
        ({"coordinate_transformations": TRANSFORMATIONS}, "for 2 levels, but there are 5"),
        ({"storage_options": [{}]}, "for 1 levels"),
        ({"storage_options": {"order": "F"}}, "order"),
        ({"storage_options": {"compressor": numcodecs.BZ2()}}, "BZ2"),
        ({"storage_options": {"compressor": numcodecs.Blosc(blocksize=256)}}, "blocksize"),
        ({"storage_options": {"chunk_key_encoding": {"name": "v2"}}}, "chunk_key_encoding"),
        ({"storage_options": {"chunks": 4}, "chunks": 8}, "disagree"),
        ({"shards": (8, 8)}, "shards"),
        ({"note": object()}, "JSON"),
    ],
)
def test_refusals_name_the_argument(out, keywords, named):
    group = new_group(out)
    with pytest.raises((ValueError, TypeError), match=named):
        write_image(PIXELS, group, **keywords)
    assert list(files(out)) == ["zarr.json"]


def test_only_overwrite_replaces(out):
    write_image(PIXELS, new_group(out))
    before = files(out)
    with pytest.raises(FileExistsError, match="overwrite"):
        write_image(PIXELS + 1, new_group(out))
    with pytest.raises(ValueError, match="array"):
        write_image(PIXELS, out / "0")
    assert files(out) == before
    write_image(PIXELS + 1, new_group(out), scaler=None, overwrite=True)
    assert_levels(out, [PIXELS + 1])


def test_urls_and_missing_groups(out):
    for call in (parse_url, lambda url: write_image(PIXELS, url)):
        with pytest.raises(ValueError, match="only local folders"):
            call("nowhere://bucket/image.zarr")
    assert parse_url(out) is None and not out.exists()


@pytest.mark.parametrize(
    ("keywords", "levels", "scale", "chunks"),
    [
        ({}, 3, 0.5, (8, 8)),
        ({"scaler": Scaler(max_layer=2), "scale": {"y": 0.5, "x": 0.5}}, 3, 0.5, (8, 8)),
        ({"scale_factors": [2]}, 2, 0.5, (33, 20)),
        ({"scale": {"y": 7, "x": 7}}, 3, 7, (33, 20)),
    ],
)
def test_labels_inherit_omitted_settings_from_the_image(out, keywords, levels, scale, chunks):
    root = new_group(out)
    write_image(np.stack([PIXELS] * 2), root, [2, 4], axes="cyx", scale={"y": 0.5, "x": 0.5}, chunks=8)
    display = {"colors": [{"label-value": 1, "rgba": [1, 2, 3, 4]}], "note": "kept"}
    write_labels(PIXELS, root, "cells", label_metadata=display, **keywords)
    assert_levels(out / "labels/cells", pyramid(PIXELS, (2, 2), levels, "nearest"))
    labels = zm.open_image(out).labels["cells"]
    assert (labels.scale, labels.levels[0].chunks) == ((scale, scale), chunks)
    assert display.items() <= ome(out / "labels/cells")["image-label"].items()
    assert [len(node.data) for node in Reader(parse_url(out))()] == [3, 0, levels]


def test_an_ambiguous_positional_argument_is_refused(out):
    with pytest.raises(TypeError, match="chunks or scale_factors"):
        write_labels(PIXELS, out, "cells", None, (2, 4))


@pytest.mark.parametrize("keywords", [{}, {"coordinate_transformations": TRANSFORMATIONS}])
def test_deferred_image_and_labels_share_their_blocks(out, tmp_path, keywords, scheduler):
    counted, root = Counted(PIXELS, (16, 10), tmp_path), new_group(out)
    jobs = write_image(counted.array, root, [2], compute=False, note="kept", **keywords)
    jobs += write_labels(counted.array // 9, root, "cells", scale_factors=[2], compute=False, **keywords)
    root.attrs["early"] = 1
    assert not counted.calls
    dask.compute(*jobs, scheduler=scheduler)
    counted.assert_once()
    assert_levels(out, pyramid(PIXELS, (2, 2), 2))
    assert_levels(out / "labels/cells", pyramid(PIXELS // 9, (2, 2), 2, "nearest"))
    assert ome(out)["multiscales"][0]["note"] == "kept"
    assert zm.open_image(out).attrs == {"early": 1}


def test_zarramid_itself_needs_neither_zarr_nor_dask():
    script = "import sys, zarramid; assert not {'zarr', 'dask'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
