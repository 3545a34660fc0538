"""Version 0.6, moving between versions, and variations in how metadata files are saved."""

import json
import random

import ngff_zarr
import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import assert_same_bits, cli, edit_json, files, noise, ome, write_table

PIXELS = noise((2, 20, 30))
OPTIONS = {"axes": "cyx", "scale": 0.5, "translation": 3, "units": "um", "levels": 2, "channels": ["a", "b"]}


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_convert_moves_a_whole_store_between_versions(version, tmp_path, out):
    def write(path, version):
        zm.write_image(PIXELS, path, labels={"ids": PIXELS[:1]}, version=version, **OPTIONS)
        write_table(path, "rois", {"a": (1, 1, 4, 4)})

    write(out, version)
    for other in ("0.6", "0.5", "0.4", version):
        cli("convert", out, out, "--overwrite", "--version", other, "--levels", 2)
        write(expected := tmp_path / str(random.random()), other)
        assert {
            name: it
            for name, it in files(out).items()
            if name != "tables/zarr.json" and "tables/.z" not in name
        } == files(expected)
        assert zm.verify(out).ok


def test_an_overwrite_leaves_no_labels_of_another_version(out):
    zm.write_image(PIXELS, out, labels={"ids": PIXELS[:1]}, version="0.6", **OPTIONS)
    assert zm.write_image(PIXELS, out, overwrite=True, **OPTIONS).version == "0.6"
    with pytest.raises(ValueError, match=r"version 0\.5 in place of 0\.6"):
        zm.write_image(PIXELS, out, overwrite=True, version="0.5", **OPTIONS)


def test_all_writers_of_0_6(tmp_path):
    with zm.create_image(
        tmp_path / "live", (0, 20, 30), "uint16", axes="tyx", levels=2, version="0.6"
    ) as live:
        live.append(PIXELS)
    with zm.create_mosaic(tmp_path / "mosaic", "uint16", chunks=8, version="0.6") as mosaic:
        mosaic.add(PIXELS[0], y=0, x=0)
        mosaic.add(PIXELS[1], y=-20, x=0)
    plate = zm.write_plate({"A01": PIXELS}, tmp_path / "plate", version="0.6", **OPTIONS)
    zm.correct_illumination(plate, {"a": np.ones((20, 30))}, in_place=True)
    zm.segment(
        lambda pixels: pixels > 50, zm.write_plate({"A02": PIXELS}, plate, **OPTIONS), "ids", channel=0
    )
    for path in tmp_path.iterdir():
        assert zm.verify(path).ok
    for document in tmp_path.rglob("zarr.json"):
        assert (
            json.loads(document.read_text()).get("attributes", {}).get("ome", {}).get("version", "0.6")
            == "0.6"
        )
    (first, _) = ngff_zarr.from_ngff_zarr(tmp_path / "live", validate=True).images
    assert_same_bits(np.asarray(first.data), PIXELS)
    assert (
        ngff_zarr.from_ngff_zarr(tmp_path / "mosaic", validate=True).images[0].translation["y"]
        == mosaic.image.translation[0]
        < 0
    )


def test_further_coordinate_systems_are_kept(tmp_path, out):
    def with_stage(document):
        (entry,) = document["attributes"]["ome"]["multiscales"]
        entry["coordinateSystems"].insert(0, entry["coordinateSystems"][0] | {"name": "stage"})
        ends = {"input": {"name": "physical"}, "output": {"name": "stage"}}
        entry["coordinateTransformations"] = [{"type": "translation", "translation": [0, 7, 9], **ends}]

    zm.write_image(PIXELS, out, version="0.6", **OPTIONS)
    (out / "zarr.json").write_text((out / "zarr.json").read_text().replace("intrinsic", "physical"))
    edit_json(out / "zarr.json", with_stage)
    before = ome(out)["multiscales"]
    zm.build_pyramid(out, levels=2)
    zm.write_image(out, tmp_path / "copy", levels=2)
    assert ome(out)["multiscales"] == ome(tmp_path / "copy")["multiscales"] == before
    with pytest.raises(ValueError, match="would not hold for other units"):
        zm.build_pyramid(out, units="nm")
    assert zm.write_image(out, tmp_path / "older", version="0.5").translation == (0, 3, 3)
    kept = ome(tmp_path / "older")["multiscales"][0]["metadata"]["source"]
    assert kept["coordinateTransformations"] == before[0]["coordinateTransformations"]


def test_0_6_of_ngff_zarr_is_read(tmp_path, out):
    image = ngff_zarr.to_ngff_image(
        PIXELS, dims=[*"cyx"], scale={"y": 2, "x": 3}, translation={"y": 5, "x": 6}
    )
    ngff_zarr.to_ngff_zarr(tmp_path / "in", ngff_zarr.to_multiscales(image, []), version="0.6")
    copy = zm.write_image(tmp_path / "in", out)
    assert (copy.scale, copy.translation) == ((1, 2, 3), (0, 5, 6))
    assert_same_bits(copy[...], PIXELS)


def shuffled(value, chance):
    """The document with its keys reordered, and an extra key in each object that allows one."""
    if isinstance(value, list):
        return [shuffled(item, chance) for item in value]
    if not isinstance(value, dict):
        return value
    items = [(key, shuffled(item, chance)) for key, item in value.items()]
    if value.keys() & {"shape", "multiscales", "datasets", "path", "type", "cname"}:
        items.append(("added_by_hand", {"must_understand": False}))
    return dict(chance.sample(items, len(items)))


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_metadata_reads_the_same_however_it_was_saved(version, out):
    def seen():
        image = zm.open_image(out)
        levels = [
            (it.scale, it.translation, it[...].tolist())
            for it in (*image.levels, *image.labels["ids"].levels)
        ]
        return image.version, image.axes, image.units, image.channels, levels, zm.verify(out).ok

    shards = None if version == "0.4" else (1, 16, 16)
    zm.write_image(
        PIXELS, out, labels={"ids": PIXELS[:1]}, version=version, chunks=(1, 8, 8), shards=shards, **OPTIONS
    )
    clean, chance = seen(), random.Random(0)
    for path in (*out.rglob(".z*"), *out.rglob("zarr.json")):
        text = json.dumps(shuffled(json.loads(path.read_text()), chance), indent="\t")
        path.write_text(text, "utf-8-sig", newline="\r\n")
    assert seen() == clean


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shape": [1] * 33}, "over 32 axes"),
        (
            {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1, 2**16, 2**16]}}},
            "2 GiB or more",
        ),
        ({"attributes": json.loads("[" * 200 + "]" * 200)}, "recursion limit"),
        (None, "over 256 MiB"),
    ],
)
def test_metadata_beyond_a_limit_is_refused(change, words, out):
    zm.write_array(PIXELS, out)
    if change:
        edit_json(out / "zarr.json", lambda document: document.update(change))
    else:
        with open(out / "zarr.json", "r+b") as file:
            file.truncate(1 << 40)
    with pytest.raises(zm.FormatError, match=words):
        zm.open_array(out)


def test_convert_keeps_labels_where_they_lie_and_reads_loose_channels(tmp_path, out):
    def shifted(document):
        for dataset in document["attributes"]["ome"]["multiscales"][0]["datasets"]:
            dataset["coordinateTransformations"][1]["translation"][1] += 100

    zm.write_image(PIXELS, out, labels={"apart": PIXELS[:1], "aligned": PIXELS[:1]}, **OPTIONS)
    edit_json(out / "labels/apart/zarr.json", shifted)
    loose = {"label": 405, "window": {"start": "0", "end": "10"}}
    edit_json(out / "zarr.json", lambda it: it["attributes"]["ome"]["omero"]["channels"][0].update(loose))
    cli("convert", out, tmp_path / "copy", "--translation=y=4")
    copy = zm.open_image(tmp_path / "copy")
    assert {name: it.translation[1] for name, it in copy.labels.items()} == {"apart": 4 + 100, "aligned": 4}
    assert (copy.channels[0].name, copy.channels[0].window) == ("405", (0, 10))


def edit_ome(group, change):
    edit_json(group / "zarr.json", lambda document: change(document["attributes"]["ome"]))


def test_labels_that_only_their_image_lists_as_labels_are_never_averaged(out, tmp_path):
    zm.write_image(PIXELS[0], out, levels=2, labels={"ids": PIXELS[0] % 2 * 100})
    edit_ome(out / "labels/ids", lambda it: (it.pop("image-label"), it["multiscales"][0].pop("metadata")))
    for labels in (
        zm.write_image(out / "labels/ids", tmp_path / "a", levels=2),
        zm.build_pyramid(out / "labels/ids", levels=2),
    ):
        assert set(np.unique(labels.levels[1][...])) <= {0, 100}


def test_labels_in_a_subgroup_are_converted(out, tmp_path):
    zm.write_image(PIXELS[0], out, labels={"0": PIXELS[1]})
    zarr.create_group(out / "labels/original")
    (out / "labels/0").rename(out / "labels/original/0")
    edit_ome(out / "labels", lambda it: it.update(labels=["original/0"]))
    cli("convert", out, tmp_path / "copy")
    assert_same_bits(zm.open_image(tmp_path / "copy").labels["original_0"][...], PIXELS[1])


def test_orientations_and_transformations_to_labels_are_copied(out, tmp_path):
    def add(it):
        (entry,) = it["multiscales"]
        entry["coordinateSystems"][0]["axes"][-1]["orientation"] = {
            "type": "anatomical",
            "value": "left-to-right",
        }
        ends = {"input": {"name": "intrinsic"}, "output": {"name": "intrinsic", "path": "labels/ids"}}
        entry["coordinateTransformations"] = [{"type": "identity", **ends}]

    zm.write_image(PIXELS[0], out, version="0.6", labels={"ids": PIXELS[1]})
    edit_ome(out, add)
    cli("convert", out, tmp_path / "copy", "--version", "0.6")
    assert ome(tmp_path / "copy")["multiscales"] == ome(out)["multiscales"]


def test_metadata_that_a_version_cannot_express_is_refused(out, tmp_path):
    zm.write_image(PIXELS[0], out)
    edit_ome(
        out,
        lambda it: it["multiscales"][0]["datasets"][0]["coordinateTransformations"][0].update(scale=[1, -1]),
    )
    assert "runs backwards" in cli("convert", out, tmp_path / "a", "--version", "0.6", code=2).stderr
    zm.write_plate({"A/01": PIXELS[0]}, plate := tmp_path / "plate", version="0.6")
    (plate / "A/01/0").rename(plate / "A/01/fov_0")
    edit_ome(plate / "A/01", lambda it: it["well"]["images"][0].update(path="fov_0"))
    assert "fov_0" in cli("convert", plate, tmp_path / "b", code=2).stderr
    cli("convert", plate, tmp_path / "b", "--version", "0.6")


def test_before_0_5_the_key_ome_is_an_ordinary_attribute(out):
    zm.write_image(PIXELS[0], out, version="0.4")
    edit_json(out / ".zattrs", lambda attributes: attributes.update(ome={"instrument": "ours"}))
    assert_same_bits(zm.open_image(out)[...], PIXELS[0])


@pytest.mark.slow
def test_labels_may_not_differ_in_case_alone(out):
    with pytest.raises(ValueError, match="its own name"):
        zm.write_image(PIXELS[0], out, labels={"Nuclei": PIXELS[0], "nuclei": PIXELS[1]})
