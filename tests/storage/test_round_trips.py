"""How many requests in a row each job takes. In a distant bucket, that decides its time."""

import time

import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import assert_same_bits, noise

pytestmark = pytest.mark.slow

PIXELS = noise((64, 64))
LAYOUT = {"chunks": 32, "levels": 2}


def wells(count):
    return {f"{'ABCDEFGH'[it // 12]}/{it % 12 + 1:02}": noise((16, 16), seed=it) for it in range(count)}


def test_a_new_image_is_written_in_place_with_its_metadata_last(s3):
    s3.count_round_trips()
    image = zm.write_image(PIXELS, s3 / "it", **LAYOUT, **s3.options)
    assert image.path == s3 / "it" and s3.requests[-1].key.endswith("/lock")
    assert image.shape == PIXELS.shape
    assert 0 < s3.round_trips <= 12
    stored = [it.key for it in s3.requests if it.action in ("put", "copy") and ".zarramid" not in it.key]
    assert stored[-1] == "it/zarr.json" and sorted(stored) == sorted(s3.files())
    assert not any(it.action == "copy" for it in s3.requests)
    assert_same_bits(s3.zarr("it")["0"][...], PIXELS)


def test_an_overwrite(s3):
    zm.write_image(PIXELS + 1, s3 / "it", **LAYOUT, **s3.options)
    s3.count_round_trips()
    zm.write_image(PIXELS, s3 / "it", overwrite=True, **LAYOUT, **s3.options)
    assert 0 < s3.round_trips <= 24
    assert_same_bits(s3.zarr("it")["0"][...], PIXELS)


@pytest.mark.parametrize(
    "version, shards, trips", [("0.4", None, [1, 1]), ("0.5", None, [1, 1]), ("0.5", 64, [2, 1])]
)
def test_opening_and_reading_patches(version, shards, trips, s3):
    zm.write_image(PIXELS, s3 / "it", chunks=8, shards=shards, levels=3, version=version, **s3.options)
    s3.put(s3.files(), age=60)
    s3.count_round_trips()
    image = zm.open_image(s3 / "it", **s3.options)
    assert 0 < s3.round_trips <= 3
    for region, most in zip([np.s_[2:12, 2:12], np.s_[40:44, 30:50]], trips, strict=True):
        # After a second, a handle must check again whether its image has been replaced.
        time.sleep(1.1)
        s3.count_round_trips()
        assert_same_bits(image[region], PIXELS[region])
        assert s3.round_trips == most


def test_opening_checks_for_a_commit_only_if_some_metadata_is_new(s3):
    zm.write_image(PIXELS, s3 / "it", **LAYOUT, **s3.options)
    s3.put(s3.files(), age=60)
    for trips in (1, 2):
        s3.count_round_trips()
        zm.open_image(s3 / "it", **s3.options)
        assert s3.round_trips == trips
        s3.put({"it/1/zarr.json": s3.files()["it/1/zarr.json"]})


def test_opening_allows_for_a_server_whose_clocks_differ_a_little(s3):
    zm.write_image(PIXELS, s3 / "it", **LAYOUT, **s3.options)
    s3.put(s3.files(), age=1)
    s3.count_round_trips()
    zm.open_image(s3 / "it", **s3.options)
    assert s3.round_trips == 2


def test_reading_many_chunks(s3):
    pixels = noise((100, 100))
    zm.write_image(pixels, s3 / "it", chunks=2, levels=1, **s3.options)
    s3.count_round_trips(pause=0.03)
    assert_same_bits(zm.open_image(s3 / "it", **s3.options)[...], pixels)
    assert 0 < s3.round_trips <= 100


def test_a_source_is_listed_once_and_read_ahead(s3, out):
    pixels = noise((60, 60))
    zm.write_image(pixels, s3 / "it", chunks=2, levels=1, **s3.options)
    s3.requests.clear()
    s3.count_round_trips(pause=0.03)
    assert_same_bits(zm.write_image(s3 / "it", out, threads=1, **s3.options)[...], pixels)
    assert 0 < s3.round_trips <= 60
    # The second listing shows that the source has not changed meanwhile.
    is_listing = [it.query == {"list-type": "2", "prefix": "it/0/"} for it in s3.requests]
    assert sum(is_listing) == 2 and is_listing[-1]


@pytest.mark.parametrize("kind, most", [("image", 100), ("plate", 160)])
def test_a_copy_reads_its_sources_groups_and_files_together(kind, most, s3, folder):
    if kind == "image":
        zm.write_image(PIXELS, folder / "source", labels={"ids": PIXELS % 3}, **LAYOUT)
    else:
        zm.write_plate(wells(8), folder / "source", levels=1)
    zarr.create_array(folder / "source/extra", data=noise((1, 100)), chunks=(1, 1))
    s3.put(folder.files())
    s3.count_round_trips(pause=0.03)
    zm.convert(s3 / "source", s3 / "it", **s3.options)
    assert 0 < s3.round_trips <= most
    zm.convert(folder / "source", folder / "it")
    assert s3.files("it") == folder.files("it")


def test_a_plate(s3):
    sources = wells(96)
    s3.count_round_trips(pause=0.03)
    zm.write_plate(sources, s3 / "plate", levels=1, **s3.options)
    assert 0 < s3.round_trips <= 150
    plate = s3.zarr("plate")
    assert sorted(well["path"] for well in plate.attrs["ome"]["plate"]["wells"]) == sorted(sources)
    for name, pixels in sources.items():
        assert_same_bits(plate[f"{name}/0/0"][...], pixels)


def test_a_plate_is_read_at_once_on_one_thread(s3, out):
    zm.write_plate(wells(8), s3 / "plate", levels=1, **s3.options)
    s3.count_round_trips(pause=0.03)
    zm.convert(s3 / "plate", out, threads=1, **s3.options)
    assert 0 < s3.round_trips <= 120 and len(zm.open_plate(out).wells) == 8
