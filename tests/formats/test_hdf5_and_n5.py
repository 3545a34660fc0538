"""HDF5 and N5, and Imaris and BigDataViewer, which build on them. h5py and tensorstore write the files."""

import json

import h5py
import hdf5plugin
import numpy as np
import pytest
import tensorstore

import zarramid as zm
from helpers import assert_same_bits, cli, coordinates, looks, message_of, noise
from microscopes import write_bdv_xml, write_imaris

VOLUME = noise((5, 18, 21))
GUESS = "does not say what its axes are"
FILTERS = {
    "contiguous": {},
    "chunked": {"chunks": (2, 8, 8)},
    "growable": {"chunks": (2, 8, 8), "maxshape": (None, 18, 21)},
    "growable twice": {"chunks": (2, 8, 8), "maxshape": (None, None, 21)},
    "growable along x": {"chunks": (2, 8, 8), "maxshape": (9, 40, None)},
    "with room for more planes": {"chunks": (2, 8, 8), "maxshape": (9, 18, 24)},
    "gzip": {"chunks": (2, 8, 8), "compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"chunks": (2, 8, 8), "compression": "lzf"},
    "scale and offset": {"chunks": (2, 8, 8), "scaleoffset": 0},
    "lz4": {"chunks": (5, 9, 16), **hdf5plugin.LZ4(nbytes=512)},
    "zstd": {"chunks": (5, 9, 16), **hdf5plugin.Zstd()},
    "blosc": {"chunks": (5, 9, 16), **hdf5plugin.Blosc()},
    "bitshuffle": {"chunks": (5, 9, 16), **hdf5plugin.Bitshuffle()},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


def write_hdf5(path, pixels=VOLUME, attrs=None, libver="earliest", **options):
    with h5py.File(path, "w", libver=libver) as file:
        file.create_dataset("a/raw", data=pixels, **options).attrs.update(
            {"axes": "zyx"} if attrs is None else attrs
        )
    return path


def write_n5(folder, pixels, compression="gzip", **attributes):
    metadata = {"blockSize": [8] * pixels.ndim, "compression": {"type": compression}, **attributes}
    if compression == "blosc":
        metadata["compression"] |= {"cname": "zstd", "clevel": 3, "shuffle": 1}
    spec = {"driver": "n5", "kvstore": f"file://{folder}/", "metadata": metadata}
    tensorstore.open(spec, create=True, dtype=pixels.dtype, shape=pixels.T.shape).result()[...] = pixels.T
    return folder


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("storage", FILTERS)
def test_each_kind_of_storage_is_read(storage, libver, path):
    image = zm.open_image(write_hdf5(path, VOLUME % 7, libver=libver, **FILTERS[storage]))
    assert_same_bits(image[...], VOLUME % 7)
    assert_same_bits(image[1:4, 7:17, 9:], VOLUME[1:4, 7:17, 9:] % 7)


@pytest.mark.parametrize("dtype", ["bool", "int8", ">u2", "<f2", ">f4", "<i8"])
def test_each_type_is_read(dtype, path):
    pixels = (VOLUME % 100).astype(dtype)
    assert_same_bits(
        zm.open_image(write_hdf5(path, pixels, chunks=True))[...],
        pixels.astype(np.dtype(dtype).newbyteorder("=")),
    )


def test_chunks_that_were_never_written_have_the_fill_value(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("raw", (20, 20), ">u2", chunks=(8, 8), fillvalue=7)[:3, :3] = 1
        expected = file["raw"][...].astype("uint16")
    assert_same_bits(zm.open_image(path)[...], expected)


def test_a_dataset_with_a_fixed_room_to_grow_is_read_or_refused(path):
    options = {"chunks": (2, 8, 8), "maxshape": (9, 40, 50)}
    assert_same_bits(zm.open_image(write_hdf5(path, **options))[...], VOLUME)
    message = message_of(zm.FormatError, zm.open_image, write_hdf5(path, libver="latest", **options))
    assert "maxshape" in message and "h5py" in message


def test_datasets_are_series_and_a_path_names_one(path, out):
    with h5py.File(path, "w") as file:
        file.update({"b/mask": VOLUME[0], "a": VOLUME[1], "b/list": np.arange(9), "note": "text"})
        file["b/loop"] = file["b"]
        file["a"].attrs.update(element_size_um=np.float32([0.1, 0.2]), objective="20x")
    images = zm.convert(path, out)
    assert [image.name for image in images] == ["a", "b/mask"] and images[0].scale == (0.1, 0.2)
    assert json.loads((out / "OME/original/hdf5-attributes.json").read_text())["/a"]["objective"] == "20x"
    for within in ["b/mask", "b"]:
        assert_same_bits(zm.open_image(f"{path}/{within}")[...], VOLUME[0])
    assert "no such dataset" in message_of(FileNotFoundError, zm.open_image, f"{path}/c")


def test_axes_come_from_labels_or_else_are_a_guess(path, out):
    keys = json.dumps({"axes": [{"key": key} for key in "xyc"]})
    assert_same_bits(
        zm.open_image(write_hdf5(path, attrs={"axistags": keys}))[...], VOLUME.transpose(2, 1, 0)
    )
    with h5py.File(write_hdf5(path, attrs={}), "r+") as file:
        for dimension, label in zip(file["a/raw"].dims, "tyx", strict=True):
            dimension.label = label
    assert zm.open_image(path).axes == "tyx"
    write_hdf5(path, VOLUME[None, ..., :3], attrs={})
    assert f"{GUESS}, so they are taken as yxc" in cli("convert", path, out).stderr
    assert zm.write_image(path, out, axes="zyx", overwrite=True).shape == (5, 18, 3)


def test_what_cannot_be_read_is_named(path, tmp_path):
    write_hdf5(path, VOLUME % 7, chunks=True, **hdf5plugin.BZip2())
    assert "h5py" in message_of(zm.FormatError, lambda: zm.open_image(path)[...])
    layout = h5py.VirtualLayout(VOLUME.shape, VOLUME.dtype)
    layout[...] = h5py.VirtualSource(path, "a/raw", VOLUME.shape)
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("raw", layout)
    assert "h5py" in message_of(zm.FormatError, zm.open_image, tmp_path / "virtual.h5")


def test_a_link_is_followed_only_within_the_folder(path, tmp_path):
    write_hdf5(path)
    (tmp_path / "inner").mkdir()
    for link, target in [("link.h5", "data.h5"), ("inner/link.h5", "../data.h5")]:
        with h5py.File(tmp_path / link, "w") as file:
            file["raw"] = h5py.ExternalLink(target, "a/raw")
    assert_same_bits(zm.open_image(tmp_path / "link.h5")[...], VOLUME)
    assert "outside its folder" in message_of(zm.FormatError, zm.open_image, tmp_path / "inner/link.h5")


def test_imaris_is_read_without_its_padding_and_levels(tmp_path, out):
    pixels = noise((11, 2, 3, 10, 13))
    image = zm.convert(write_imaris(tmp_path / "a.ims", pixels, compression="gzip"), out)
    assert_same_bits(image[...], pixels)
    assert coordinates(image) == {
        "t": (30, 0, "second"),
        "z": (2, 1, "micrometer"),
        "y": (0.5, 20.25, "micrometer"),
        "x": (0.5, 10.25, "micrometer"),
    }
    assert looks(image) == [("dye 0", "FF0000", (10, 200)), ("dye 1", "FFFF00", (10, 200))]


@pytest.mark.parametrize("compression", ["raw", "gzip", "bzip2", "xz", "blosc", "zstd"])
def test_each_n5_compression_is_read(compression, tmp_path):
    folder = write_n5(
        tmp_path / "a.n5/raw",
        VOLUME,
        compression,
        axes=["x", "y", "z"],
        resolution=[4, 4, 40],
        units=["nm"] * 3,
    )
    image = zm.open_image(folder)
    assert_same_bits(image[...], VOLUME)
    assert (image.scale, image.units) == ((40, 4, 4), ("nanometer",) * 3)


def test_the_levels_of_an_n5_group_are_one_series(tmp_path, out):
    root = tmp_path / "a.n5"
    write_n5(root / "em/s0", VOLUME)
    write_n5(root / "em/s1", VOLUME[:, ::2, ::2], downsamplingFactors=[2, 2, 1])
    write_n5(root / "mask", VOLUME[0])
    (root / "em/attributes.json").write_text(
        '{"pixelResolution": {"dimensions": [0.5, 0.5, 2], "unit": "um"}}'
    )
    (root / "mask/1/1").unlink()
    em, mask = zm.convert(root, out)
    assert (em.name, em.scale) == ("em", (2, 0.5, 0.5)) and np.array_equal(em[...], VOLUME)
    assert not mask[8:16, 8:16].any() and np.array_equal(mask[...][:8], VOLUME[0, :8])


@pytest.mark.parametrize("container", ["data.h5", "data.n5"])
def test_bigdataviewers_channels_are_joined_and_its_tiles_are_series(container, tmp_path, out):
    pixels, times, store = noise((2, 4, 3, 6, 7)), [3, 7], tmp_path / container
    for (t, time), setup in zip([*enumerate(times)] * 4, np.repeat(range(4), 2), strict=True):
        if (time, setup) == (7, 1):
            continue
        if container.endswith(".n5"):
            write_n5(store / f"setup{setup}/timepoint{time}/s0", pixels[t, setup])
            continue
        with h5py.File(store, "a") as file:
            file[f"t{time:05}/s{setup:02}/0/cells"] = pixels[t, setup].view("int16")
            file.require_dataset(f"s{setup:02}/resolutions", (1, 3), "f8")
    setups = [({"channel": c, "tile": tile}, 100 * tile) for tile in range(2) for c in range(2)]
    path = write_bdv_xml(tmp_path / "data.xml", setups, times, store, missing=[(7, 1)])
    with pytest.warns(UserWarning, match="3 of its 12 planes were never recorded"):
        first, second = zm.convert(path, out)
    pixels[1, 1] = 0
    assert_same_bits(np.concatenate([first[...], second[...]], axis=1), pixels)
    assert (second.name, [channel.name for channel in second.channels]) == ("tile 1", ["488", "561"])
    assert coordinates(second) == {
        "z": (2, 0, "micrometer"),
        "y": (0.5, 0, "micrometer"),
        "x": (0.5, 50, "micrometer"),
    }
    if container.endswith(".h5"):
        assert_same_bits(zm.open_image(store, series=1)[...], pixels[:, 2:])


def test_a_block_before_the_signature_is_skipped(path):
    with h5py.File(path, "w", userblock_size=4096) as file:
        file["raw"] = VOLUME[0]
    assert_same_bits(zm.open_image(path)[...], VOLUME[0])


@pytest.mark.parametrize(("kind", "offset"), [("STD_I16LE", 0), ("STD_U16LE", 4)])
def test_numbers_with_their_own_layout_of_bits_are_refused(kind, offset, path):
    narrow = getattr(h5py.h5t, kind).copy()
    narrow.set_precision(12)
    narrow.set_offset(offset)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"raw", narrow, h5py.h5s.create_simple((4, 5)))
        file["raw"][...] = 7
    assert "layout of bits" in message_of(zm.FormatError, zm.open_image, path)


def test_cubic_voxels_of_bigdataviewer_get_their_proportions_from_the_registration(path):
    with h5py.File(path, "w") as file:
        file["t00000/s00/0/cells"] = VOLUME
    document = write_bdv_xml(path.with_suffix(".xml"), [({"channel": 0}, 0)], [0], path)
    document.write_text(document.read_text().replace("0.5 0.5 2", "1 1 1"))
    assert zm.open_image(document).scale == (4, 1, 1)
