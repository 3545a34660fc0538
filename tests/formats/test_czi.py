"""Zeiss CZI, compared with pylibCZIrw."""

import sys
from pathlib import Path

import numpy as np
import pytest
from pylibCZIrw import czi

import zarramid as zm
from helpers import assert_same_bits, cli, coordinates, looks, message_of, noise
from microscopes import czi_scaling, write_czi

PLANE = noise((20, 30))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.czi"


def zeiss_reads(path, **where):
    with czi.open_czi(str(path)) as file:
        return file.read(**where).squeeze()


@pytest.mark.parametrize(
    "compression", ["uncompressed:", "zstd0:ExplicitLevel=1", "zstd1:PreProcess=HiLoByteUnpack"]
)
def test_a_file_from_the_makers_library_is_converted(compression, path, out):
    pixels = noise((2, 2, 3, 20, 30))
    with czi.create_czi(str(path), compression_options=compression) as file:
        for t, c, z in np.ndindex(2, 2, 3):
            file.write(pixels[t, c, z, ..., None], plane={"T": t, "C": c, "Z": z})
        file.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=5e-7, scale_y=5e-7, scale_z=2e-6)
    image = zm.convert(path, out)
    assert_same_bits(image[...], pixels)
    assert (image.scale[2:], image.units[4]) == ((2, 0.5, 0.5), "micrometer")
    assert [channel.name for channel in image.channels] == ["DAPI", "GFP"]


@pytest.mark.parametrize("compression", [None, "hilo"])
@pytest.mark.parametrize("seed", range(4))
def test_a_mosaic_is_composed_as_by_the_makers_library(seed, compression, path, out):
    random = np.random.default_rng(seed)
    tiles = [
        (
            noise(random.integers(5, 40, 2), seed=int(m)),
            {"X": random.integers(-90, 90), "Y": random.integers(-90, 90), "M": m},
        )
        for m in random.permutation(60)
    ]
    write_czi(path, tiles, compression=compression)
    expected = zeiss_reads(path)
    with pytest.warns(UserWarning, match="wholly under others"):
        assert_same_bits(zm.write_image(path, out, chunks=(32, 32))[...], expected)
        image = zm.open_image(path)
    assert_same_bits(image[17:150:2, 31:99], expected[17:150:2, 31:99])
    assert image.levels[0].stats().sum == expected.sum()


@pytest.mark.parametrize(
    ("dtype", "samples", "compression"),
    [
        ("uint8", 3, None),
        ("uint16", 3, "hilo"),
        ("uint8", 3, "jpegxr"),
        ("uint8", 3, "lzw"),
        ("uint8", 4, "zstd"),
    ],
)
def test_colour_has_red_first_and_one_window(dtype, samples, compression, path, out):
    pixels = noise((20, 30, samples), dtype)
    image = zm.write_image(write_czi(path, [(pixels, {})], compression=compression), out)
    assert_same_bits(image[...], pixels.transpose(2, 0, 1))
    # Zeiss's library has no LZW, and doesn't read back its own 48-bit colour with the bytes split.
    if samples == 3 and compression not in ("lzw", "hilo"):
        assert_same_bits(zeiss_reads(path)[..., ::-1], pixels)
    full = (0, np.iinfo(dtype).max)
    assert looks(image)[:3] == [("red", "FF0000", full), ("green", "00FF00", full), ("blue", "0000FF", full)]
    assert [channel.name for channel in image.channels[3:]] == ["alpha"][: samples - 3]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes that a process reads")
@pytest.mark.parametrize("options", [{}, {"chunks": 64, "memory": "16MiB"}, {"chunks": 100, "shards": 400}])
def test_each_tile_of_a_mosaic_is_read_once(options, path, out):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    places = [{"Y": 230 * y + x, "X": 230 * x + y, "M": 8 * y + x} for y, x in np.ndindex(8, 8)]
    write_czi(path, [(noise((256, 256)), place) for place in places], compression="zstd")
    image = zm.open_image(path)
    for work in (lambda: zm.write_image(path, out, **options), image.levels[0].stats, lambda: image[...]):
        before = bytes_read()
        work()
        assert 1 <= round((bytes_read() - before) / path.stat().st_size, 1) <= 1.1


def test_scenes_phases_and_pixel_types_make_series(path, out):
    places = [{"S": s, "H": h, "X": 100 * s} for s in range(2) for h in range(2)]
    tiles = [(PLANE + number, place) for number, place in enumerate(places)]
    scenes = (
        '<Information><Image><Dimensions><S><Scenes><Scene Index="1" '
        'Name="liver"/></Scenes></S></Dimensions></Image></Information>'
    )
    images = zm.convert(
        write_czi(path, [*tiles, (noise((20, 30, 3), "uint8"), places[3] | {"C": 1})], scenes), out
    )
    assert [image.name for image in images] == [
        *["scene 0, phase 0", "scene 0, phase 1", "liver, phase 0"],
        *["liver, phase 1, channel 0", "liver, phase 1, channel 1"],
    ]
    for number in range(4):
        assert_same_bits(images[number][...], PLANE + number)
    assert '"liver, phase 0", yx [20, 30], uint16' in message_of(ValueError, zm.open_image, path)


def test_lower_levels_are_left_out_and_a_finer_channel_has_its_own_pixel_size(path, out):
    levels = [(PLANE[::2, ::2], {"zoom": 0.5, "S": 0}), (PLANE[::4, ::4], {"zoom": 0.25})]
    tiles = [(PLANE, {"S": 0}), *levels, (PLANE + 1, {"S": 0, "C": 1, "zoom": 10})]
    plain, fine = zm.convert(write_czi(path, tiles, czi_scaling(x=2, y=2)), out)
    assert_same_bits(plain[...], PLANE)
    assert_same_bits(fine[...], PLANE + 1)
    assert (plain.scale, fine.scale) == ((2, 2), (0.2, 0.2))


def test_a_line_scan_has_all_its_times_in_one_tile(path):
    pixels = noise((2, 7, 1, 30))
    image = zm.open_image(write_czi(path, [(pixels[c], {"C": c, "deep": "T"}) for c in range(2)]))
    assert image.axes == "tcyx"
    assert_same_bits(image[...], pixels.swapaxes(0, 1))


def test_the_coordinates_and_display_settings_are_kept(path, out):
    channel = '<Channel Name="GFP"><Low>0.1</Low><High>0.2</High><Color>#FF00FF5B</Color></Channel>'
    tags = (
        "<StageXPosition>+0100.5</StageXPosition>"
        "<StageYPosition>-20</StageYPosition><FocusPosition>7</FocusPosition>"
    )
    tiles = [
        (PLANE, {"T": t, "Z": z, "M": m, "X": 30 - 30 * m, "tags": tags}) for t, z, m in np.ndindex(3, 2, 2)
    ]
    metadata = (
        czi_scaling(x=0.5, y=0.5, z=2) + f"<DisplaySetting><Channels>{channel}</Channels></DisplaySetting>"
    )
    image = zm.write_image(write_czi(path, tiles, metadata, times=[50, 52.5, 55]), out)
    assert coordinates(image) == {
        "t": (2.5, 0, "second"),
        "z": (2, 7, "micrometer"),
        "y": (0.5, -20, "micrometer"),
        "x": (0.5, 100.5 - 15, "micrometer"),
    }
    assert looks(image) == [("GFP", "00FF5B", (6554, 13107))]
    assert metadata in (out / "OME/original/czi.xml").read_text()


def test_planes_that_were_never_recorded_are_reported(path, out):
    write_czi(path, [(PLANE, {"T": t, "Z": z}) for t, z in [(0, 0), (0, 1), (1, 0)]])
    assert "1 of its 4 planes were never recorded" in cli("convert", path, out).stderr


def test_a_set_of_files_is_read_from_the_first(path):
    write_czi(path.with_name("scan(1).czi"), [(PLANE + 1, {"Z": 0}), (PLANE + 2, {"Z": 1})])
    write_czi(path, [(PLANE, {"Z": 0}), (PLANE, {"Z": 1, "part": 1})])
    assert_same_bits(zm.open_image(path)[...], np.stack([PLANE, PLANE + 2]))
    path.with_name("scan(1).czi").unlink()
    assert "scan(1).czi" in message_of(FileNotFoundError, zm.open_image, path)


@pytest.mark.parametrize(
    ("places", "problem"),
    [([{}, {"X": 2**30, "Y": 2**30}], "spread over"), ([{"M": m} for m in range(1025)], "lie at one spot")],
)
def test_absurd_positions_are_refused(places, problem, path):
    write_czi(path, [(PLANE[:2, :2], place) for place in places])
    assert problem in message_of(zm.FormatError, zm.open_image, path)
