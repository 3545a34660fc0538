"""Correcting illumination: on the way in, into a copy and in place."""

import ctypes
import os
import struct
import sys
from collections import Counter
from contextlib import contextmanager

import imagecodecs
import numpy as np
import pytest
import tifffile

import model
import yokogawa
import zarramid as zm
from helpers import DTYPES, assert_levels, assert_same_bits, cli, files, noise, stamps
from yokogawa import FIELD, grid, make

FLATS = {"DAPI": noise(FIELD, seed=1) + 200, "GFP": noise(FIELD, "float32", seed=2) / 7 + 30}

pytestmark = pytest.mark.filterwarnings("ignore:.*were clipped")


def formula(raw, flat, background=0):
    flat = flat.astype(float)
    exact = np.maximum(raw.astype(float) - background, 0) / (flat / flat.max())
    if raw.dtype.kind == "f":
        return np.minimum(exact, np.finfo(raw.dtype).max).astype(raw.dtype)
    return np.minimum(np.rint(exact), np.iinfo(raw.dtype).max).astype(raw.dtype)


@contextmanager
def counting_opens(folder):
    """Counts how often each file of a folder is opened, as the kernel sees it."""
    libc, opens, opened_and_closed = ctypes.CDLL(None), Counter(), 0x20 | 0x10
    watcher = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(watcher, os.fsencode(folder), opened_and_closed) >= 0
    yield opens
    events = os.read(watcher, 1 << 20)
    os.close(watcher)
    while events:
        _, mask, _, length = struct.unpack_from("iIII", events)
        opens[events[16 : 16 + length].rstrip(b"\0").decode()] += bool(mask & 0x20)
        events = events[16 + length :]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="opens are counted with inotify")
def test_a_real_well_is_read_once_and_corrected_once_by_the_real_matrices(data, tmp_path, out):
    lists = data / "fractal-tasks-core/metadata_files"
    names = "MeasurementData_2x2_well.mlf", "MeasurementDetail_2x2_well.mrf"
    (tmp_path / "list.mlf").write_text((lists / names[0]).read_text().replace(".png", ".tif"))
    folder = yokogawa.sample(tmp_path / "in", tmp_path / "list.mlf", lists / names[1])
    paths = sorted((data / "fractal-demos").glob("*.png"))
    flags = [f"--flatfield=C0{number + 1}={path}" for number, path in enumerate(paths)]

    with counting_opens(folder) as opens:
        result = cli("convert", folder, out, "--levels=5", "--codec=blosc-lz4", "--background=110", *flags)
    assert [count for name, count in opens.items() if name.endswith(".tif")] == [1] * 120
    assert f"\n{120 * 2160 * 2560} pixels corrected" in result.stderr

    (image,), flats = zm.open_plate(out).wells["B/03"], [imagecodecs.imread(path) for path in paths]
    assert (image.shape, len(image.levels)) == ((3, 10, 4320, 5120), 5)
    for record in folder.records[::7]:
        c, z, raw = (
            int(record["Ch"]) - 1,
            int(record["ZIndex"]) - 1,
            tifffile.imread(folder.path / record["file"]),
        )
        np.testing.assert_array_equal(image[c, z, *folder.area(record)], formula(raw, flats[c], 110))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_the_formula_in_every_type(dtype, out):
    raw, dark = noise((3, 40, 700), dtype), noise((40, 700), "float32", seed=3) / 3
    flat = noise((40, 700), seed=4)
    image = zm.write_image(raw, out, axes="zyx", channels=["a"], levels=3, chunks=(2, 16, 600))
    done = zm.correct_illumination(image, {"a": flat}, background=dark, in_place=True)
    assert_levels(out, model.pyramid(formula(raw, flat, dark), (1, 2, 2), 3))
    highest = np.inf if raw.dtype.kind == "f" else np.iinfo(dtype).max
    assert done == zm.Correction(
        str(out), raw.size, (formula(raw.astype(float), flat, dark).round() > highest).sum()
    )


@pytest.mark.slow
def test_all_three_ways_give_the_same_bytes_where_fields_overlap_or_are_missing(tmp_path):
    records = grid([(2, 3), (2, 4)], (2, 3), step=(9.5, 11))
    folder = make(tmp_path / "in", [record for number, record in enumerate(records) if number % 5])
    darks, options = {"DAPI": 12.5, "GFP": noise(FIELD, seed=5)}, {"levels": 3, "chunks": (1, 1, 20, 20)}
    zm.write_plate(folder, tmp_path / "during", flatfield=FLATS, background=darks, **options)
    flats, backgrounds = list(FLATS.values()), list(darks.values())
    for well in folder.wells:
        expected = folder.expected(well, lambda c, pixels: formula(pixels, flats[c], backgrounds[c]))
        assert_levels(tmp_path / "during" / well / "0", model.pyramid(expected, (1, 1, 2, 2), 3))

    raw = zm.write_plate(folder, tmp_path / "raw", **options)
    zm.correct_illumination(raw, FLATS, background=darks, dest=tmp_path / "copy")
    zm.correct_illumination(raw, FLATS, background=darks, in_place=True)
    assert files(tmp_path / "raw") == files(tmp_path / "copy") == files(tmp_path / "during")


def test_nothing_is_corrected_twice(tmp_path, out):
    folder = make(tmp_path / "in", grid([(2, 3), (2, 4)]))
    plate = zm.write_plate(folder, out)
    zm.correct_illumination(plate, {"GFP": FLATS["GFP"]}, wells=["B/04"], in_place=True)
    with pytest.warns(match="1 of its 2 images are already corrected"):
        assert zm.correct_illumination(plate, FLATS, in_place=True).corrected == 3 * 2 * 48 * 64
    before = stamps(out)
    with pytest.raises(ValueError, match="already corrected, with another flat field"):
        zm.correct_illumination(plate, FLATS, background=1, in_place=True)
    assert stamps(out) == before

    # An image derived from a corrected image counts as corrected.
    copy = zm.write_image(plate.wells["B/04"][0], tmp_path / "copy", codec="zstd")
    zm.build_pyramid(copy, levels=2)
    with pytest.warns(match="the image is already corrected"):
        zm.correct_illumination(copy, FLATS, in_place=True)
    flats = list(FLATS.values())
    assert_same_bits(copy[...], folder.expected("B/04", lambda c, pixels: formula(pixels, flats[c])))

    # Raw pixels that overwrite it don't.
    zm.write_plate(folder, out, overwrite=True)
    assert zm.correct_illumination(plate, FLATS, in_place=True).corrected == 4 * 2 * 48 * 64


@pytest.mark.slow
def test_the_command(tmp_path, out):
    raw, flat, dark = (
        noise((2, *FIELD), "uint8") * 2,
        noise(FIELD, "uint8", seed=1),
        noise(FIELD, seed=2) // 9,
    )
    tifffile.imwrite(
        tmp_path / "raw.tif", raw, ome=True, metadata={"axes": "CYX", "Channel": {"Name": [*"ab"]}}
    )
    (tmp_path / "flat.png").write_bytes(imagecodecs.png_encode(flat))
    np.save(tmp_path / "dark.npy", dark)
    flags = ["--flatfield=a=flat.png", "--flatfield=b=flat.png", "--background=3", "--background=b=dark.npy"]
    text = cli("correct", "raw.tif", "--dest", out, *flags, cwd=tmp_path).stderr
    expected = np.stack([formula(raw[0], flat, 3), formula(raw[1], flat, dark)])
    assert_same_bits(zm.open_image(out)[...], expected)
    clipped = sum(
        (formula(it.astype("uint32"), flat, by) > 255).sum() for it, by in zip(raw, (3, dark), strict=True)
    )
    assert f"{raw.size} pixels corrected, {clipped} clipped" in text and clipped

    assert "already corrected" in cli("correct", out, "--in-place", *flags, cwd=tmp_path).stderr
    assert "only OME-Zarr" in cli("correct", "raw.tif", "--in-place", *flags, cwd=tmp_path, code=2).stderr
    for wrong in (flags, ["--in-place"], ["--in-place", "--dest=a", *flags]):
        cli("correct", out, *wrong, cwd=tmp_path, code=2)


def with_pixel(value):
    flat = np.ones(FIELD)
    flat[3, 5] = value
    return flat


@pytest.mark.parametrize(
    ("flatfield", "background", "words"),
    [
        ({"GFP": with_pixel(0)}, 0, '"GFP" has 0 at y=3, x=5'),
        ({"GFP": with_pixel(np.nan)}, 0, '"GFP" has NaN at y=3, x=5'),
        ({"GFP": np.ones((32, 24))}, 0, '"GFP" is 32 x 24 pixels, but the field FOV_1 .* is 24 x 32'),
        ({"GFP": np.ones((2, *FIELD))}, 0, "Give one plane"),
        ({"RFP": np.ones(FIELD)}, 0, r'no channel "RFP", only \["DAPI", "GFP"\]'),
        ({"GFP": FLATS["GFP"], "A01_C02": FLATS["GFP"]}, 0, "which are one channel"),
        ({"GFP": np.broadcast_to(1.0, (10**5, 10**5))}, 0, "no camera's"),
        ({}, 0, "no flat field"),
        (FLATS, np.ones((3, 3)), "the dark image is 3 x 3"),
        (FLATS, {"RFP": 1}, 'a background for "RFP"'),
        (FLATS, np.inf, "finite"),
    ],
)
def test_what_is_wrong_is_named_before_anything_changes(flatfield, background, words, tmp_path, out):
    folder = make(tmp_path / "in", grid())
    with pytest.raises(ValueError, match=words):
        zm.write_plate(folder, out, flatfield=flatfield, background=background)
    assert not out.exists()
    zm.write_plate(folder, out)
    before = stamps(out)
    with pytest.raises(ValueError, match=words):
        zm.correct_illumination(out, flatfield, background=background, in_place=True)
    assert stamps(out) == before


@pytest.mark.parametrize("place", [{}, {"dest": "copy", "in_place": True}])
def test_exactly_one_of_dest_and_in_place_is_required(place, out):
    with pytest.raises(ValueError, match="either dest or in_place"):
        zm.correct_illumination(out, FLATS, **place)


def test_an_overwrite_keeps_the_record_unless_it_is_told_otherwise(tmp_path, out):
    folder = make(tmp_path / "in", grid(step=(9, 11))[1:])
    (image,) = zm.write_plate(folder, out, flatfield=FLATS).wells["B/03"]
    record, described = image.attrs["zarramid"], {"axes": "czyx", "scale": image.scale, "units": "um"}
    zm.write_image(image.levels[0], image, overwrite=True)
    zm.write_plate({"B03": image[...] + 1}, out, overwrite=True, resume="plus one", **described)
    assert image.attrs["zarramid"] == record | {"jobs": ["plus one"]}
    with (
        zm.open_image(image.path, "r+") as live,
        pytest.raises(ValueError, match="would be wrong for new frames"),
    ):
        live.append(live[0])
    with pytest.raises(ValueError, match="name the overwrite"):
        zm.write_image(image.to_xarray(), image, overwrite=True)
    zm.write_image(image.to_xarray(), image, overwrite=True, attrs={"zarramid": {}})
    assert "illumination" not in image.attrs.get("zarramid", {})
