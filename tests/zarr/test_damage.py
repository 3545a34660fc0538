"""A flipped bit or a lost file is an error, never other pixels."""

import json
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import assert_same_bits, cli, edit_json, files, message_of, noise, remove_manifests

PIXELS = noise((64, 64))
PIXELS[:16, 32:] = 0
OPTIONS = {"chunks": 16, "levels": 2}
LAYOUTS = {"chunks": {}, "shards": {"shards": 32}, "version 0.4": {"version": "0.4"}}


def chunk(image, name="1/1"):
    return image / "0" / ("c" if (image / "zarr.json").exists() else "") / name


@pytest.mark.slow
@pytest.mark.parametrize("shards", [None, 32])
@pytest.mark.parametrize("codec", ["blosc-zstd", "blosc-lz4", "zstd", "gzip", "none"])
def test_every_flipped_bit_is_noticed(codec, shards, out):
    zm.write_image(PIXELS, out, codec=codec, shards=shards, **OPTIONS)
    whole, chance = chunk(out).read_bytes(), random.Random(codec)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        chunk(out).write_bytes(damaged)
        assert "0/c/1/1" in message_of(zm.FormatError, zm.open_image(out).__getitem__, ...)
    assert [it.kind for it in zm.verify(out).problems] == ["damaged"]


def test_the_checksum_can_be_left_out_and_added(tmp_path, out):
    def codecs():
        return [[it.to_dict()["name"] for it in zarr.open_array(out / level).compressors] for level in "01"]

    np.save(tmp_path / "in.npy", PIXELS)
    cli("convert", tmp_path / "in.npy", out, "--no-checksum", "--no-sync", "--levels", 2)
    cli("convert", out, out, "--overwrite", "--chunks", 32)
    assert codecs() == [["blosc"]] * 2
    cli("convert", out, out, "--overwrite", "--checksum")
    assert codecs() == [["blosc", "crc32c"]] * 2
    with pytest.raises(ValueError, match="checksum"):
        zm.write_image(PIXELS, tmp_path / "old", version="0.4", checksum=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_lost_file_is_an_error_everywhere(layout, tmp_path, out):
    image = zm.write_image(PIXELS, out, **OPTIONS, **LAYOUTS[layout])
    assert zm.verify(out).ok
    chunk(out).unlink()
    calls = [
        lambda: image[...],
        lambda: image.to_dask().compute(),
        lambda: image.levels[0].stats(),
        lambda: zm.write_image(out, tmp_path / "copy"),
        lambda: zm.write_array(image.levels[0], tmp_path / "copy"),
        lambda: zm.build_pyramid(out, levels=3),
        lambda: zm.segment(lambda block: block > 0, out, "ids"),
        lambda: zm.write_image(PIXELS, out, resume=True, **OPTIONS, **LAYOUTS[layout]),
    ]
    if layout != "version 0.4":
        calls.append(lambda: zm.pack(out, tmp_path / "copy.ozx"))
    before = files(tmp_path)
    for call in calls:
        message = message_of(zm.FormatError, call)
        assert str(chunk(out)) in message and "--accept-missing" in message
    assert "is missing" in cli("stats", out, code=1).stderr
    assert [(it.kind, it.path) for it in zm.verify(out).problems] == [("missing", chunk(out))]
    assert files(tmp_path) == before
    assert_same_bits(image[:16, :16], PIXELS[:16, :16])


def test_a_lost_file_is_noticed_in_a_bucket_and_in_labels(place):
    image = zm.write_image(PIXELS, place / "it", labels={"ids": PIXELS}, **OPTIONS, **place.options)
    place.remove("it/labels/ids/1/c/1/0")
    with pytest.raises(zm.FormatError, match="is missing"):
        image.labels["ids"].levels[1][...]
    assert [it.kind for it in zm.verify(image).problems] == ["missing"]


def test_a_lost_label_image_is_an_error_in_a_copy(tmp_path, out):
    zm.write_image(PIXELS, out, labels={"ids": PIXELS})
    shutil.rmtree(out / "labels/ids")
    assert "take it off that list" in cli("convert", out, tmp_path / "copy", code=1).stderr
    cli("convert", out, tmp_path / "copy", "--children=drop")


def test_a_lost_well_is_an_error_in_a_copy(tmp_path, out):
    zm.write_plate({"A01": PIXELS, "A02": PIXELS}, out)
    shutil.rmtree(out / "A/02")
    assert "A/02. Restore them" in cli("convert", out, tmp_path / "copy", code=2).stderr
    cli("convert", out, tmp_path / "copy", "--wells=A01")


@pytest.mark.parametrize("levels", [1, 2])
def test_a_copy_without_chunks_does_not_verify(levels, out):
    zm.write_image(PIXELS, out, chunks=16, levels=levels)
    for folder in out.glob("*/c"):
        shutil.rmtree(folder)
    assert {it.kind for it in zm.verify(out, repair=True).problems} == {"missing"}


def test_what_another_tool_removed_on_purpose_can_be_accepted(tmp_path, out):
    zm.write_image(PIXELS, out, channels=[zm.Channel("a", window=(0, 9))], **OPTIONS)
    stored = zarr.open_array(out / "0", mode="r+")
    stored[16:32, 16:32], stored[:16, 32:48] = 0, 5
    assert "--accept-missing" in cli("verify", out, code=1).stdout
    cli("verify", out, "--accept-missing")
    clean = zm.write_image(
        stored[...], tmp_path / "clean", channels=[zm.Channel("a", window=(0, 9))], **OPTIONS
    )
    for level, expected in zip(zm.open_image(out).levels, clean.levels, strict=True):
        assert_same_bits(level[...], expected[...])
    chunk(out, "0/2").unlink()
    assert not zm.verify(out, repair=True).ok


def test_an_image_without_a_manifest_can_be_given_one(out):
    zm.write_image(PIXELS, out, chunks=16, levels=1)
    whole = files(out)
    remove_manifests(out)
    assert zm.verify(out, accept_missing=True).ok
    assert json.loads((out / "0/zarr.json").read_text()) == json.loads(whole["0/zarr.json"])


def test_a_manifest_is_ignored_once_another_tool_has_resized_the_array(out):
    zm.write_image(PIXELS, out, chunks=16, levels=1)
    zarr.open_array(out / "0", mode="r+").resize((64, 30))
    assert_same_bits(zm.open_image(out)[...], PIXELS[:, :30])


@pytest.mark.parametrize("files_entry", ["", "not base64", "AAAA", 7])
def test_a_damaged_manifest_does_not_prevent_reading(files_entry, out):
    zm.write_image(PIXELS, out, **OPTIONS)
    edit_json(out / "0/zarr.json", lambda it: it["attributes"]["zarramid.manifest"].update(files=files_entry))
    assert_same_bits(zm.open_image(out)[...], PIXELS)


def test_a_manifest_takes_little_space(out):
    pixels = np.ones((256, 256), "uint8")
    pixels[:, 100:200] = 0
    zm.write_image(pixels, out, chunks=4, levels=1, sync=False)
    assert len(json.dumps(zarr.open_array(out / "0").attrs["zarramid.manifest"])) < 150
    assert zm.open_image(out).levels[0].attrs == {}


def live_images(folder):
    with zm.create_image(folder / "regions", PIXELS.shape, PIXELS.dtype, **OPTIONS) as image:
        image[...] = PIXELS + 1
        image.flush()
        with image.batch():
            image[:16] = PIXELS[:16]
    with zm.create_image(
        folder / "frames", (0, 64, 64), PIXELS.dtype, axes="tyx", chunks=16, levels=2
    ) as movie:
        for frame in (PIXELS, 0 * PIXELS, PIXELS):
            movie.append(frame)
    with zm.create_mosaic(folder / "mosaic", PIXELS.dtype, chunks=16) as mosaic:
        for y, x in [(0, 0), (-100, 30), (20, -150)]:
            mosaic.add(PIXELS, y=y, x=x)
            mosaic.flush()
    return [folder / name for name in ("regions", "frames", "mosaic")]


def test_live_writes_keep_the_manifest_up_to_date(tmp_path):
    for image in live_images(tmp_path):
        assert zm.verify(image).ok
        stored = sorted(path for path in image.glob("*/c/**/*") if path.is_file())
        for path in stored:
            path.unlink()
        assert sorted(it.path for it in zm.verify(image).problems) == stored


UNFLUSHED = {
    "frames": "it = zm.create_image('it', (0, 64, 64), P.dtype, axes='tyx'); it.append(P); it.append(P)",
    "mosaic": "it = zm.create_mosaic('it', P.dtype, chunks=16); it.add(P, y=0, x=0); time.sleep(1)",
}


@pytest.mark.slow
@pytest.mark.parametrize("then", ["open", "repair"])
@pytest.mark.parametrize("kind", UNFLUSHED)
def test_the_files_of_a_writer_that_was_killed_enter_the_manifest_later(kind, then, tmp_path):
    code = "import os, time, numpy as np, zarramid as zm; P = np.ones((64, 64), 'uint8')\n"
    code += f"{UNFLUSHED[kind]}; os._exit(0)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    if then == "repair":
        assert zm.verify(tmp_path / "it", repair=True).ok
    else:
        (
            zm.open_mosaic(tmp_path / "it") if kind == "mosaic" else zm.open_image(tmp_path / "it", "r+")
        ).close()
    shutil.rmtree(tmp_path / "it/0/c")
    with pytest.raises(zm.FormatError, match="is missing"):
        zm.open_image(tmp_path / "it")[...]


def test_a_reader_follows_a_chunk_that_a_live_write_empties(out):
    reader = zm.write_image(PIXELS, out, **OPTIONS)
    assert reader[...].any()
    with zm.open_image(out, "r+") as image:
        image[...] = 0
        assert not reader[...].any() and not reader.levels[1][...].any()
