"""From a CellVoyager folder to a plate."""

import random
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import ome_zarr_models.v04
import ome_zarr_models.v05
import pytest
import tifffile
import zarr

import model
import yokogawa
import zarramid as zm
from helpers import assert_levels, cli, files, ome, stored_levels
from yokogawa import FIELD, grid, make, picture

FRACTAL = "fractal-tasks-core/metadata_files/"
#: Each list of images, its details if they lie elsewhere, and by how much the camera is shrunk.
SAMPLES = {
    "faim-ipa/CV8000/MeasurementData.mlf": (None, 10),
    "cellvoyager-types/CV7000-example/MeasurementData.mlf": (None, 80),
    "cellvoyager-types/CV8000_AF_Error/MeasurementData.mlf": (None, 50),
    "fractal-tasks-core/png/MeasurementData.mlf": (None, 1),
    "fractal-tasks-core/syn_1536_images/MeasurementData.mlf": (None, 10),
    FRACTAL + "MeasurementData_2x2_well.mlf": ("MeasurementDetail_2x2_well.mrf", 10),
    FRACTAL + "MeasurementData_SingleWell2Sites_MultiZ.mlf": (None, 10),
    FRACTAL + "MeasurementData_SingleWell2Sites_SingleZ.mlf": (None, 10),
    FRACTAL + "MeasurementData_SingleWell2Sites_MultiZ_another_well_name_in_plate_name.mlf": (None, 10),
    FRACTAL + "overlapping_ROIs/MeasurementData.mlf": ("../MeasurementDetail.mrf", 10),
}


def level_0(plate, well):
    return stored_levels(Path(plate, well, "0"))[0][...]


@pytest.mark.slow
@pytest.mark.parametrize("mlf", SAMPLES)
def test_every_sample_as_ngio_and_the_models_see_it(mlf, data, tmp_path, out):
    import ngio

    (mrf, shrink), mlf = SAMPLES[mlf], data / mlf
    folder = yokogawa.sample(tmp_path / "in", mlf, mlf.parent / (mrf or "MeasurementDetail.mrf"), shrink)
    version = "0.4" if shrink == 80 or "2x2" in mlf.name else "0.5"
    notes = cli("convert", folder, out, "--version", version, "--quiet").stderr
    assert notes.count("note:") == (1 if "AF_Error" in str(mlf) else 0)

    models = ome_zarr_models.v04 if version == "0.4" else ome_zarr_models.v05
    assert len(list(models.HCS.from_zarr(zarr.open_group(out, mode="r")).well_groups)) == len(folder.wells)
    plate = ngio.open_ome_zarr_plate(out, mode="r")
    assert plate.wells_paths() == folder.wells
    for well in folder.wells:
        expected = folder.expected(well)
        np.testing.assert_array_equal(level_0(out, well), expected)
        container = plate.get_image(*well.split("/"), "0")
        image, table = container.get_image(), container.get_table("FOV_ROI_table")
        areas = {f"FOV_{record['FieldIndex']}": folder.area(record) for record in folder.of(well)}
        assert [roi.name for roi in table.rois()] == list(areas)
        for roi in table.rois():
            np.testing.assert_array_equal(image.get_roi_as_numpy(roi), expected[..., *areas[roi.name]])
        (whole,) = container.get_table("well_ROI_table").rois()
        assert image.get_roi_as_numpy(whole).shape == expected.shape


@pytest.mark.slow
def test_the_samples_with_their_own_pixels(data, tmp_path):
    plate = zm.write_plate(data / "faim-ipa/CV8000", tmp_path / "tiff")
    (image,) = plate.wells["E03"]
    assert (list(plate.wells), len(plate.rows), len(plate.columns)) == (["D/08", "E/03", "F/08"], 8, 12)
    assert [(it.name, it.color) for it in image.channels] == [("405", "002FFF"), ("488", "00FFA1")]
    assert (image.shape, image.scale) == ((2, 4, 4000, 4000), (1, 3, 0.325, 0.325))
    # The fields are 649.9 micrometres apart, which is 1999.69 pixels.
    assert image.rois["FOV_ROI_table"]["FOV_4"] == np.s_[0:2, 0:4, 2000:4000, 2000:4000]

    folder = yokogawa.Folder(data / "fractal-tasks-core/png")
    (image,) = zm.write_plate(folder, tmp_path / "png").wells["B/03"]
    for record in folder.records:
        expected = imagecodecs.imread(folder.path / record["file"])
        np.testing.assert_array_equal(image[0, int(record["ZIndex"]) - 1, *folder.area(record)], expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_fields_in_any_order_with_gaps_and_overlaps(seed, tmp_path, out):
    chance, records = random.Random(seed), []
    for row, column in [(2, 3), (2, 4), (5, 1)]:
        for field in range(1, chance.randint(2, 6)):
            place = {"FieldIndex": field, "X": chance.randint(-90, 90) / 2, "Y": chance.randint(-50, 50) / 2}
            own = grid([(row, column)], (1, 1), channels=3, planes=3)
            records += [record | place for record in own if chance.random() < 0.7]
    chance.shuffle(records)
    folder = make(tmp_path / "in", records, chance.choice(["tif", "png"]))
    options = {"chunks": (1, chance.choice([1, 2]), chance.randint(7, 40), chance.randint(7, 40))}
    factors = (1, chance.choice([1, 2]), 2, 2)
    zm.write_plate(folder, out, levels=3, factors=factors, **options)
    for well in folder.wells:
        assert_levels(out / well / "0", model.pyramid(folder.expected(well), factors, 3))
    assert zm.verify(out).ok


def test_channels_have_the_names_and_colours_of_the_settings(tmp_path):
    records = [record | {"Ch": 2 * record["Ch"], "ActionIndex": 3 - record["Ch"]} for record in grid()]
    folder = make(tmp_path / "in", records)
    plate = zm.write_plate(folder, tmp_path / "with")
    channels = ome(tmp_path / "with/B/03/0")["omero"]["channels"]
    assert [(it["label"], it["wavelength_id"]) for it in channels] == [("GFP", "A02_C02"), ("C04", "A01_C04")]
    assert (channels[0]["color"], plate.name) == ("0010FF", "a_plate#1")
    (folder.path / "a.mes").unlink()
    (image,) = zm.write_plate(folder, tmp_path / "without").wells["B/03"]
    assert [channel.name for channel in image.channels] == ["C02", "C04"]


def test_a_time_point_is_time_only_if_a_field_is_imaged_again(tmp_path):
    numbered = [record | {"TimePoint": record["Column"]} for record in grid([(1, 1), (1, 2)])]
    assert zm.write_plate(make(tmp_path / "a", numbered), tmp_path / "A").wells["A/02"][0].axes == "czyx"

    moments = [{"TimePoint": t + 1, "Time": f"2025-01-01T10:{5 * t:02}:00.5+02:00"} for t in range(3)]
    folder = make(tmp_path / "b", [record | it for it in moments for record in grid(fields=(1, 1))])
    (image,) = zm.write_plate(folder, tmp_path / "B").wells["B/03"]
    assert (image.axes, image.scale[0], image.units[0]) == ("tczyx", 300, "second")
    expected = [picture(record["file"], FIELD) for record in folder.records]
    np.testing.assert_array_equal(image[...], np.reshape(expected, (3, 2, 2, *FIELD)))


def test_errors_of_the_microscope_leave_gaps_and_warn_once(tmp_path, out):
    failed = {"Type": "ERR", "Row": 2, "Column": 3, "file": "AF Error"}
    records = [
        *grid(fields=(1, 1)),
        failed | {"FieldIndex": 2, "X": 10.5, "Y": 9.1},
        failed | {"X": 0, "Y": 0},
    ]
    folder = make(tmp_path / "in", records)
    with pytest.warns(match="2 errors in B/03.*AF Error") as caught:
        (image,) = zm.write_plate(folder, out).wells["B/03"]
    assert len(caught) == 1 and image.shape == (2, 2, 24, 64) and not image[..., 32:].any()
    assert list(image.rois["FOV_ROI_table"]) == ["FOV_1"]


def test_rows_beyond_z(tmp_path, out):
    plate = zm.write_plate(make(tmp_path / "in", grid([(32, 48), (27, 1), (2, 1)], (1, 1))), out)
    assert plate.rows[25:] == ["Z", "AA", "AB", "AC", "AD", "AE", "AF"]
    wells = [(it["path"], it["rowIndex"], it["columnIndex"]) for it in ome(out)["plate"]["wells"]]
    assert wells == [("B/01", 1, 0), ("AA/01", 26, 0), ("AF/48", 31, 47)]


def test_some_wells_have_the_shape_of_all(tmp_path, out):
    folder = make(tmp_path / "in", grid([(2, 3)], (1, 1), 1, 1) + grid([(4, 5)], (3, 2), 2, 3))
    cli("convert", folder, out, "--wells", "b3")
    assert ome(out)["plate"]["wells"] == [{"path": "B/03", "rowIndex": 1, "columnIndex": 2}]
    np.testing.assert_array_equal(level_0(out, "B/03"), folder.expected("B/03"))
    assert "only of B/03, D/05" in cli("convert", folder, out, "--wells", "B03,B04", code=2).stderr


@pytest.mark.parametrize("mark", ["utf-8-sig", "utf-16"])
def test_other_encodings_and_line_ends_read_the_same(mark, tmp_path):
    folder = make(tmp_path / "in", grid(), names=("Hoechst µ", "GFP"))
    zm.write_plate(folder, tmp_path / "clean")
    for path in folder.path.glob("*.m??"):
        path.write_text(path.read_text(), mark, newline="\r\n")
    zm.write_plate(folder, tmp_path / "marked")
    assert files(tmp_path / "marked") == files(tmp_path / "clean")


def truncated(path):
    path.write_bytes(path.read_bytes()[:200])


@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (Path.unlink, FileNotFoundError, "does not exist"),
        (truncated, zm.FormatError, ""),
        (lambda path: path.write_bytes(b""), zm.FormatError, ""),
        (lambda path: tifffile.imwrite(path, np.ones((5, 5), "uint16")), zm.FormatError, r"\[5, 5\]"),
    ],
)
def test_a_bad_image_is_named_before_anything_is_written(spoil, error, words, tmp_path, out):
    folder = make(tmp_path / "in", grid([(1, 1), (8, 12)]))
    spoil(folder.path / "image 30.tif")
    with pytest.raises(error, match=f"image 30.tif: .*{words}"):
        zm.write_plate(folder, out)
    assert not out.exists()


def test_an_image_that_fails_while_being_read_affects_no_other_well(tmp_path, out):
    folder = make(tmp_path / "in", grid([(1, 1), (8, 12)]))
    (folder.path / "image 30.tif").write_bytes(b"\1" * 5000)
    message = cli("convert", folder, out, "--threads", 1, "--resume", code=1).stderr
    assert "image 30.tif" in message and "1 of 2 wells are finished" in message
    assert list(zm.open_plate(out).wells) == ["A/01"]
    with warnings.catch_warnings(action="ignore"):
        zm.write_plate(folder.with_pictures(), out, resume=True)
    np.testing.assert_array_equal(level_0(out, "H/12"), folder.expected("H/12"))


@pytest.mark.parametrize("name", ["../outside.tif", "a/../../outside.tif", "{}/../outside.tif"])
def test_a_record_that_points_outside_the_folder_is_refused(name, tmp_path, out):
    tifffile.imwrite(tmp_path / "outside.tif", np.ones(FIELD, "uint16"))
    first, *others = grid()
    folder = make(tmp_path / "in", [first | {"file": name.format(tmp_path / "in")}, *others])
    with pytest.raises(zm.FormatError, match=r"outside\.tif.*inside the folder"):
        zm.write_plate(folder, out)
    assert not out.exists()


@pytest.mark.parametrize("file", ["MeasurementData.mlf", "MeasurementDetail.mrf", "a.mes"])
def test_metadata_that_is_cut_short_is_refused(file, tmp_path, out):
    path = make(tmp_path / "in", grid()).path / file
    text = path.read_text()
    path.write_text(text[: text.rindex("\n<bts:")])
    assert file in cli("convert", path.parent, out, code=1).stderr
    assert not out.exists()


def test_resume_detects_another_measurement_and_keeps_the_name(tmp_path, out):
    folder = make(tmp_path / "a", grid([(1, 1), (1, 2)]))
    zm.write_plate(folder, out, wells="A01", name="mine")
    with pytest.raises(FileExistsError, match='from the measurement "a_plate#1"'):
        zm.write_plate(make(tmp_path / "b", grid([(1, 1), (1, 2)]), title="other"), out, resume=True)
    assert zm.write_plate(folder, out, resume=True).name == "mine"


def test_the_contrast_is_that_of_what_was_acquired(tmp_path, out):
    folder = make(tmp_path / "in", grid(fields=(1, 2), channels=1, planes=1, step=(0, 400)))
    start, end = zm.write_plate(folder, out).wells["B/03"][0].channels[0].window
    pixels = folder.expected("B/03")
    assert (start, end) == pytest.approx(np.percentile(pixels[pixels > 0], [0.1, 99.9]))


@pytest.mark.parametrize(
    ("second", "shape", "ids"),
    [
        ({"TimelineIndex": 2, "X": 26.5}, (1, 1, 24, 96), ["A01_C01"]),
        ({"TimelineIndex": 2, "X": 26.5, "TimePoint": 2}, (1, 1, 24, 96), ["A01_C01"]),
        ({"ZImageProcessing": "Sum"}, (2, 1, 24, 32), ["A01_C01", "A01_C01_2"]),
    ],
)
def test_a_field_is_imaged_again_only_at_its_own_place(second, shape, ids, tmp_path, out):
    first = grid(fields=(1, 1), channels=1, planes=1)[0] | {"ZImageProcessing": "Maximum"}
    assert zm.write_plate(make(tmp_path / "in", [first, first | second]), out).wells["B03"][0].shape == shape
    assert [channel["wavelength_id"] for channel in ome(out / "B/03/0")["omero"]["channels"]] == ids


def test_eight_bits_are_widened_only_if_all_files_have_them(tmp_path, out):
    folder, narrow = (
        make(tmp_path / "in", grid(fields=(1, 2), channels=1, planes=1)),
        np.full(FIELD, 9, "uint8"),
    )
    tifffile.imwrite(folder.path / "image 1.tif", narrow)
    with pytest.raises(zm.FormatError, match=r"image 1\.tif"):
        zm.write_plate(folder, tmp_path / "mixed")
    tifffile.imwrite(folder.path / "image 0.tif", narrow)
    assert (zm.write_plate(folder, out).wells["B03"][0][...] == np.uint16(9)).all()


def test_a_field_with_a_strip_of_no_bytes_is_damage(tmp_path, out):
    make(tmp_path / "in", grid())
    file = tmp_path / "in/image 0.tif"
    tifffile.imwrite(file, tifffile.imread(file), compression="lzw", rowsperstrip=FIELD[0])
    with tifffile.TiffFile(file, mode="r+b") as tiff:
        tiff.pages[0].tags["StripByteCounts"].overwrite(0)
    assert "has no bytes" in cli("convert", tmp_path / "in", out, code=1).stderr
