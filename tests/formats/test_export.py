"""OME-TIFF files that zarramid writes, as other programs read them."""

import os
import signal
import subprocess
import time

import imagecodecs
import numpy as np
import ome_types
import openslide
import pytest
import tifffile

import zarramid as zm
from helpers import assert_same_bits, cli, command, files, looks, message_of, noise
from microscopes import write_czi

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "export.ome.tif"


def described(image):
    return image.name, image.axes, image.scale, image.translation, image.units, looks(image), image.attrs


@pytest.mark.parametrize("dtype", TYPES)
def test_tifffile_and_libtiff_read_every_type_and_level(dtype, file, out):
    pixels = (
        np.random.default_rng(0)
        .integers(0, 256, (2, 3, 70, 45, np.dtype(dtype).itemsize), "uint8")
        .view(dtype)[..., 0]
    )
    pixels = np.nan_to_num(pixels, posinf=1, neginf=-1)
    pixels[0, 1, :40] = 0
    image = zm.write_image(pixels, out, axes="czyx", levels=3)
    codec = {"int16": "none", "uint32": "zstd", "int8": "gzip:9"}.get(dtype)
    assert_same_bits(zm.convert(out, file, chunks=16, levels=3, codec=codec)[...], pixels)
    with tifffile.TiffFile(file) as tiff:
        (series,) = tiff.series
        assert tiff.is_bigtiff and tiff.is_ome and series.axes == "CZYX" and len(tiff.pages) == 6
        assert series.keyframe.compression == {"none": 1, "zstd": 50000}.get(
            codec, 8
        ) and series.keyframe.tile == (16, 16)
        for level, ours in zip(series.levels, image.levels, strict=True):
            assert_same_bits(level.asarray(), ours[...])
    assert_same_bits(imagecodecs.tiff_decode(file.read_bytes(), index=None).reshape(pixels.shape), pixels)


def test_the_xml_is_valid_and_converting_back_gives_the_same_image(file, tmp_path, out):
    channels = [zm.Channel("DAPI <µ> & co", "0000FF", (3, 77.5)), zm.Channel("GFP", "00FF00", (0, 90))]
    options = {"scale": (30, 1, 2000, 325.123456789, 325.123456789), "translation": (5, 0, 0, -1e4, 2e5)}
    options |= {
        "units": {"t": "minute", "z": "nm", "y": "nm", "x": "nm"},
        "attrs": {"lab": {"room": [1, 2.5]}},
    }
    image = zm.write_image(
        noise((3, 2, 1, 600, 40)), out, axes="tczyx", name="é\n1", channels=channels, **options
    )
    cli("convert", out, file)
    (theirs,) = ome_types.from_xml(tifffile.tiffcomment(file), validate=True).images
    assert (theirs.pixels.physical_size_x, theirs.pixels.time_increment) == (pytest.approx(0.3251234), 1800)
    assert (theirs.pixels.planes[0].position_y, theirs.pixels.planes[0].position_x) == (-10, 200)
    assert [(it.name, it.color.as_hex()) for it in theirs.pixels.channels] == [
        ("DAPI <µ> & co", "#00f"),
        ("GFP", "#0f0"),
    ]
    back = zm.convert(file, tmp_path / "back.zarr")
    assert described(back) == described(image)
    for level, original in zip(back.levels, image.levels, strict=True):
        assert_same_bits(level[...], original[...])
    # What another program has changed counts, and not our own copy of it.
    tifffile.tiffcomment(file, tifffile.tiffcomment(file).replace('Name="GFP"', 'Name="YFP"').encode())
    assert zm.open_image(file).channels[1].name == "YFP"


def test_a_colour_slide_stays_rgb_for_openslide(file, tmp_path):
    pixels = noise((700, 530, 3), "uint8")
    tifffile.imwrite(tmp_path / "slide.tif", pixels)
    back = zm.convert(tmp_path / "slide.tif", file, scale=0.25, units="um")
    assert_same_bits(back[...], pixels.transpose(2, 0, 1))
    ome_types.from_xml(tifffile.tiffcomment(file), validate=True)
    with openslide.OpenSlide(file) as slide:
        assert_same_bits(np.asarray(slide.read_region((0, 0), 0, (530, 700)))[..., :3], pixels)
        assert float(slide.properties["tiff.XResolution"]) == pytest.approx(40_000)
    with tifffile.TiffFile(file) as tiff:
        assert [level.shape for level in tiff.series[0].levels] == [
            (700, 530, 3),
            (350, 265, 3),
            (175, 133, 3),
        ]


def test_all_series_go_into_one_file(file, tmp_path):
    scenes = [noise((300, 20)), noise((9, 40), seed=1)]
    source = write_czi(tmp_path / "scan.czi", [(pixels, {"S": at}) for at, pixels in enumerate(scenes)])
    images = zm.convert(source, file)
    assert [image.name for image in images] == ["scene 0", "scene 1"]
    for at, pixels in enumerate(scenes):
        assert_same_bits(tifffile.imread(file, series=at), pixels)
        assert_same_bits(images[at][...], pixels)


def test_the_bytes_depend_on_nothing_but_the_pixels_and_options(tmp_path):
    pixels, results = np.zeros((20, 300, 200), "uint16"), set()
    pixels[:, 100:, :150] = noise((20, 200, 150)) * 600
    for number, (chunks, threads, memory) in enumerate(
        [(64, 1, None), ((20, 33, 50), 4, "3MiB"), ((1, 300, 200), 3, None)]
    ):
        image = zm.write_image(
            pixels,
            tmp_path / f"{number}.zarr",
            axes="zyx",
            chunks=chunks,
            channels=[zm.Channel("a", window=(0, 9))],
        )
        zm.convert(image, tmp_path / f"{number}.ome.tif", chunks=32, threads=threads, memory=memory)
        results.add((tmp_path / f"{number}.ome.tif").read_bytes())
    assert len(results) == 1
    assert_same_bits(tifffile.imread(tmp_path / "0.ome.tif"), pixels)


def test_axes_in_another_order_are_put_right(file, out):
    pixels = noise((5, 6, 7))
    zm.write_image(pixels, out, axes="xyz", scale=(1, 2, 3))
    assert zm.convert(out, file).scale == (3, 2, 1)
    assert_same_bits(tifffile.imread(file), pixels.T)


def test_only_an_earlier_export_is_replaced_and_only_on_request(file, tmp_path, out):
    zm.write_image(noise((8, 8)), out, labels={"cells": noise((8, 8))})
    with pytest.warns(UserWarning, match="cells.* are left out"):
        zm.convert(out, file)
    tifffile.imwrite(tmp_path / "raw.ome.tif", noise((9, 9)))
    before = files(tmp_path)
    assert "overwrite" in message_of(FileExistsError, zm.convert, tmp_path / "raw.ome.tif", file)
    assert "never replaces" in message_of(
        FileExistsError, zm.convert, file, tmp_path / "raw.ome.tif", overwrite=True
    )
    assert "is the source" in message_of(ValueError, zm.convert, file, file, overwrite=True)
    assert "Would write" in zm.convert(tmp_path / "raw.ome.tif", file, overwrite=True, dry_run=True)
    assert files(tmp_path) == before
    assert zm.convert(tmp_path / "raw.ome.tif", file, overwrite=True).shape == (9, 9)


@pytest.mark.parametrize(
    "options",
    [
        {"shards": "auto"},
        {"version": "0.5"},
        {"resume": True},
        {"checksum": True},
        {"codec": "blosc-lz4"},
        {"chunks": 20},
        {"chunks": {"z": 2}},
        {"factors": {"z": 2, "y": 2, "x": 2}, "levels": 2},
    ],
)
def test_options_that_it_cannot_follow_are_refused(options, file, out):
    zm.write_image(noise((4, 40, 40)), out, axes="zyx")
    assert "OME-TIFF" in message_of(ValueError, zm.convert, out, file, **options) and not file.exists()


def test_tables_that_it_leaves_behind_are_named(file, out):
    zm.write_image(zm.fuse([noise((8, 8))] * 2, translations=[0, 4]), out)
    with pytest.warns(UserWarning, match="tables"):
        zm.convert(out, file)


def test_what_it_cannot_hold_is_refused(file, tmp_path, out):
    assert "no pixel type int64" in message_of(
        TypeError, zm.convert, zm.write_image(noise((8, 8), "int64"), out), file
    )
    plate = zm.write_plate({"A01": noise((8, 8))}, tmp_path / "plate.zarr")
    assert "a plate is not" in message_of(ValueError, zm.convert, plate, file)
    assert "only convert writes" in message_of(ValueError, zm.write_image, noise((8, 8)), file)
    assert "gzip" in message_of(ValueError, zm.write_image, noise((8, 8)), tmp_path / "z.zarr", codec="zlib")


def test_a_failed_or_killed_export_leaves_no_file_under_its_name(file, tmp_path, out):
    zm.write_image(noise((4, 1000, 1000)), out, axes="zyx", levels=1)
    with subprocess.Popen(command("convert", out, file, "--codec=zlib:9", "--threads=1")) as process:
        while process.poll() is None and not list(tmp_path.glob(".*.part")):
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL and not file.exists()
    zm.convert(out, file)
    before = file.read_bytes()
    (out / "0/c/3/0/0").write_bytes(b"damaged")
    message_of(zm.FormatError, zm.convert, out, file, overwrite=True)
    assert file.read_bytes() == before and sorted(os.listdir(tmp_path)) == [file.name, out.name]
