"""The plates of Harmony and ImageXpress, files whose scenes are wells, and fields that are kept separate."""

import hashlib
import json
import re
import shutil

import ngio
import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import assert_same_bits, cli, files, message_of, noise, ome
from microscopes import (
    czi_scaling,
    nd2_depths,
    nd2_positions,
    write_czi,
    write_harmony,
    write_imagexpress,
    write_nd2,
)
from microscopes.screens import CHANNEL_NAMES
from yokogawa import grid, make

pytestmark = pytest.mark.filterwarnings("ignore:.*its projections")

#: The second field covers the first one's last columns, and the third lies apart.
CORNERS = {1: (0, 0), 2: (2, 12), 3: (14, 3)}
PIXELS = {
    (well, field): noise((2, 2, 3, 10, 16), seed=10 * at + field)
    for at, well in enumerate(["B03", "C05"])
    for field in CORNERS
}


def write_czi_wells(folder, pixels, corners):
    folder.mkdir()
    scenes, tiles = [], []
    for number, ((well, field), stack) in enumerate(pixels.items()):
        row, column = ord(well[0]) - ord("A") + 1, int(well[1:])
        y, x = np.multiply(corners[field], 0.5) + 9000 * np.array([row, column])
        indices = f"<ColumnIndex>{column}</ColumnIndex><RowIndex>{row}</RowIndex>"
        shape = f'<Shape Name="{well[0]}{column}">{indices}</Shape>'
        scenes.append(
            f'<Scene Index="{number}" Name="P{field}"><CenterPosition>{x},{y}</CenterPosition>{shape}</Scene>'
        )
        focus = f"<FocusPosition>{7 * field}</FocusPosition>"
        tiles += [
            (stack[t, c, z], {"S": number, "T": t, "C": c, "Z": z, "tags": focus})
            for t, c, z in np.ndindex(stack.shape[:3])
        ]
    channels = "".join(f'<Channel Name="{name.replace("&", "&amp;")}"/>' for name in CHANNEL_NAMES[:2])
    dimensions = f"<S><Scenes>{''.join(scenes)}</Scenes></S><Channels>{channels}</Channels>"
    metadata = f"<Information><Image><Dimensions>{dimensions}</Dimensions></Image></Information>"
    return write_czi(folder / "screen.czi", tiles, metadata + czi_scaling(x=0.5, y=0.5, z=2))


def write_nd2_positions(path, named, stacks):
    """`named` has the x and y of each position, in micrometres."""
    loops = [(1, {"uiCount": 2, "dPeriod": 9e4}), nd2_positions(**named), nd2_depths(3)]
    frames = [stack[t, :, z].transpose(1, 2, 0) for t in range(2) for stack in stacks for z in range(3)]
    return write_nd2(path, frames, loops, dict.fromkeys(CHANNEL_NAMES[:2], 1))


def write_nd2_wells(folder, pixels, corners):
    folder.mkdir()
    named = {
        f"{well}_{field:04}": (
            9000.0 * int(well[1:]) + corners[field][1] / 4,
            9000.0 * ord(well[0]) + corners[field][0] / 4,
        )
        for well, field in pixels
    }
    return write_nd2_positions(folder / "screen.nd2", named, list(pixels.values()))


MAKERS = {
    "harmony 5": lambda *given: write_harmony(*given).parents[1],
    "harmony 6": lambda *given: write_harmony(*given, version=6).parent,
    "harmony 7": lambda *given: write_harmony(*given, version=7),
    "imagexpress export": write_imagexpress,
    "imagexpress folder": lambda *given: write_imagexpress(*given, exported=False),
    "czi": write_czi_wells,
    "nd2": write_nd2_wells,
}
ONE_OF_EACH = ["harmony 7", "imagexpress folder", "czi", "nd2"]


@pytest.fixture
def source(request, tmp_path):
    return MAKERS[request.param](tmp_path / "raw", PIXELS, CORNERS)


def placed(well, change=lambda pixels: pixels):
    canvas = np.zeros((2, 2, 3, 24, 28), "uint16")
    for field, (y, x) in CORNERS.items():
        canvas[..., y : y + 10, x : x + 16] = change(PIXELS[well, field])
    return canvas


@pytest.mark.parametrize("source", MAKERS, indirect=True)
def test_fields_lie_at_their_stage_positions(source, out):
    plate = zm.convert(source, out)
    assert list(plate.wells) == ["B/03", "C/05"] and plate.name == "screen"
    for well, (image,) in plate.wells.items():
        assert_same_bits(image[...], placed(well.replace("/", "")))
        assert [channel.name for channel in image.channels] == CHANNEL_NAMES[:2]
        assert image.axes == "tczyx" and image.scale[2:] in [(2, 0.5, 0.5), (2, 0.25, 0.25)]
        assert image.scale[0] == (1 if source.suffix == ".czi" else 90)
        assert image.rois["FOV_ROI_table"]["FOV_2"][2:] == (slice(0, 3), slice(2, 12), slice(12, 28))
        assert list(image.rois["well_ROI_table"]) == ["well_1"]
    assert zm.verify(out).ok


@pytest.mark.parametrize("source", ONE_OF_EACH, indirect=True)
def test_separate_fields_keep_all_their_pixels_and_fuse_into_the_placed_well(source, out):
    cli("convert", source, out, "--fields", "separate", "--wells", "C05")
    images = zm.open_plate(out).wells["C/05"]
    assert ome(out)["plate"]["field_count"] == 3 and len(ome(out)["plate"]["wells"]) == 1
    for field, image in zip(CORNERS, images, strict=True):
        assert_same_bits(image[...], PIXELS["C05", field])
        assert image.name == f"C05 field {field}"
    level = [{"z": 0, "y": image.translation[3], "x": image.translation[4]} for image in images]
    assert_same_bits(zm.fuse(images, translations=level)[...], placed("C05"))
    assert ngio.open_ome_zarr_plate(out).images_paths() == ["C/05/0", "C/05/1", "C/05/2"]


def test_a_cellvoyagers_fields_can_be_kept_separate_even_if_they_hide_each_other(tmp_path, out):
    raw = make(tmp_path / "raw", grid(step=(0, 0)))
    assert "fields" in message_of(zm.FormatError, zm.write_plate, tmp_path / "raw", out)
    plate = zm.write_plate(raw, out, fields="separate")
    assert len(plate.wells["B/03"]) == 4
    for record in raw.of("B/03"):
        image = plate.wells["B/03"][int(record["FieldIndex"]) - 1]
        expected = tifffile.imread(tmp_path / "raw" / record["file"])
        assert_same_bits(image[int(record["Ch"]) - 1, int(record["ZIndex"]) - 1], expected)


@pytest.mark.parametrize("source", ONE_OF_EACH, indirect=True)
def test_a_plate_is_corrected_and_resumed_and_written_on_a_cluster(source, client, tmp_path, out):
    flat = np.tile(np.array([1, 2], "uint16"), (10, 8))
    options = {"flatfield": dict.fromkeys(CHANNEL_NAMES[:2], flat), "resume": True}
    zm.write_plate(source, out, wells=["C05"], **options)
    plate = zm.write_plate(source, out, scheduler=client, **options)
    for well in ("B03", "C05"):
        assert_same_bits(plate.wells[well][0][...], placed(well, lambda pixels: pixels * (3 - flat)))
    later = zm.write_plate(source, tmp_path / "later.zarr")
    zm.correct_illumination(later, options["flatfield"], in_place=True)
    assert_same_bits(later.wells["B03"][0][...], plate.wells["B03"][0][...])


@pytest.mark.parametrize("source", ["harmony 5", "imagexpress export", "imagexpress folder"], indirect=True)
def test_a_missing_file_is_named_before_any_work(source, out):
    (lost,) = [
        it
        for it in source.rglob("*")
        if re.search(r"r03c05f02p02-ch1sk2|t_2/ZStep_2/screen_C05_s2_w1[^_]*$", str(it))
    ]
    lost.unlink()
    assert lost.name[:16] in message_of(FileNotFoundError, zm.convert, source, out) and not out.exists()
    assert list(zm.convert(source, out, wells="B03").wells) == ["B/03"]
    with pytest.warns(UserWarning, match="1 of its files are missing"):
        image = zm.convert(source, out, wells="C05", lenient=True).wells["C05"][0]
    assert not image[1, 0, 1, 2:12, 16:].any() and image[1, 0, 0, 2:12, 16:].all()


def test_an_imagexpress_well_or_site_without_any_file_is_missed(tmp_path, out):
    source = write_imagexpress(tmp_path / "raw", PIXELS, CORNERS)
    for file in source.rglob("*_C05_s3_*"):
        file.unlink()
    assert "screen_C05_s3_w1.TIF" in message_of(FileNotFoundError, zm.convert, source / "screen.HTD", out)
    for file in source.rglob("*_C05_*"):
        file.unlink()
    assert "no pictures: C/05" in message_of(ValueError, zm.convert, source, out) and not out.exists()


@pytest.mark.parametrize("lost", ["ZStep_2", "TimePoint_1"])
def test_a_lost_imagexpress_folder_is_missed(lost, tmp_path, out):
    source = write_imagexpress(tmp_path / "raw", PIXELS, CORNERS)
    for folder in list(source.rglob(lost)):
        shutil.rmtree(folder)
    with pytest.raises((ValueError, FileNotFoundError), match=lost):
        zm.convert(source, out)
    assert not out.exists()


def test_a_plate_keeps_its_files_metadata_once(tmp_path, out):
    zm.convert(write_czi_wells(tmp_path / "raw", PIXELS, CORNERS), out)
    kept = [name for name in files(out) if "OME/original" in name]
    assert kept and all(name.startswith("OME/") for name in kept)


def test_a_wavelength_that_was_only_projected_is_kept(tmp_path, out):
    source = write_imagexpress(tmp_path / "raw", PIXELS, CORNERS, exported=False)
    for file in source.rglob("ZStep_*/*_w2*"):
        file.unlink()
    image = zm.convert(source, out, fields="separate").wells["B03"][0]
    assert_same_bits(image[:, 1, 0], PIXELS["B03", 1][:, 1].max(axis=1))


def test_names_that_only_look_like_wells_make_no_plate(tmp_path):
    for z in range(1, 4):
        tifffile.imwrite(tmp_path / f"cells_Z{z:02}.tif", noise((8, 8)))
    assert zm.open_image(tmp_path).shape == (3, 8, 8)
    stacks = [PIXELS["B03", 1], PIXELS["B03", 2]]
    for number, named in enumerate(
        [{"P1": (0.0, 0.0), "P2": (9e3, 0.0)}, {"A1": (0.0, 0.0), "A2": (300.0, 0.0)}]
    ):
        path = write_nd2_positions(tmp_path / f"{number}.nd2", named, stacks)
        assert len(zm.convert(path, tmp_path / f"{number}.zarr")) == 2
        assert "not a plate" in message_of(
            ValueError, zm.convert, path, tmp_path / "x.zarr", fields="separate"
        )


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("<Row>2</Row>", "<Row>0</Row>", "the Row of"),
        ("<URL>r02", "<URL>../r02", "the URL of"),
        ("<URL>r02", "<URL>http://server/r02", "Harmony's server"),
        ("<PlaneID>2</PlaneID>", "<PlaneID>1</PlaneID>", "the same plane"),
        ("<ImageSizeX>16", "<ImageSizeX>17", "can't be one image"),
        ("</Images></EvaluationInputData>", "", "ends too early"),
    ],
)
def test_a_wrong_index_is_refused(old, new, problem, tmp_path, out):
    index = write_harmony(tmp_path / "raw", PIXELS, CORNERS, version=7)
    index.write_text(index.read_text().replace(old, new, 1))
    before = files(tmp_path)
    assert problem in message_of(zm.FormatError, zm.convert, index, out) and files(tmp_path) == before


def test_an_image_that_harmony_did_not_acquire_is_left_empty(tmp_path, out):
    index = write_harmony(tmp_path / "raw", PIXELS, CORNERS)
    index.write_text(index.read_text().replace("<URL>r02c03f03p01-ch1sk1fk1fl1.tiff</URL>", "<URL />"))
    with pytest.warns(UserWarning, match="1 of its images were not acquired.*B/03"):
        assert not zm.convert(index, out).wells["B03"][0][0, 0, 0, 14:].any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*HTD file lists")
def test_the_public_plates_match_the_manifest_and_open_in_ngio(vendor, tmp_path):
    entries = json.loads((vendor / "manifest.json").read_text())
    entries = [it for it in entries if it["format"] in ("harmony", "imagexpress") and it["series"]]
    assert len(entries) == 6
    for number, entry in enumerate(entries):
        source = vendor / entry["file"]
        apart = zm.convert(source, tmp_path / f"{number}-apart.zarr", fields="separate")
        fields = {image.name: image for images in apart.wells.values() for image in images}
        assert list(fields) == [expected["name"] for expected in entry["series"]]
        for image, expected in zip(fields.values(), entry["series"], strict=True):
            assert hashlib.sha256(image[...]).hexdigest() == expected["sha256"]
            assert [1] * (5 - len(image.shape)) + list(image.shape) == expected["shape"]
            assert image.scale[-1] == pytest.approx(expected["pixel_size_um"]["x"])
            assert [channel.name for channel in image.channels] == expected["channel_names"]
        plate = zm.convert(source, tmp_path / f"{number}.zarr")
        for well, (image,) in plate.wells.items():
            assert_same_bits(image[...], zm.fuse(apart.wells[well])[...])
            theirs = ngio.open_ome_zarr_plate(plate.path).get_image(*well.split("/"), "0")
            last = theirs.get_table("FOV_ROI_table").rois()[-1]
            assert_same_bits(theirs.get_image().get_roi_as_numpy(last), apart.wells[well][-1][...])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*HTD file lists")
def test_overlapping_public_fields_show_the_same_cells_where_they_are_placed(vendor, out):
    plate = zm.convert(vendor / "imagexpress/faim-ipa/9987_Plate_3434", out, fields="separate")
    left, right = plate.wells["B/03"]
    shift = round((right.translation[-1] - left.translation[-1]) / left.scale[-1])
    assert np.corrcoef(left[0, 0, :, shift:].ravel(), right[0, 0, :, :-shift].ravel())[0, 1] > 0.8
