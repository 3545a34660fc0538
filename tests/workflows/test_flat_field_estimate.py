"""`estimate_flatfield` and `flatfield="auto"`."""

import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import cli, files, message_of
from yokogawa import FIELD, grid, make

OFFSET = 100


def flat_field(shape):
    """Off centre, with corners at about half the peak."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    flat = 1 / (1 + 0.17 * ((y - 0.2) ** 2 + (x + 0.1) ** 2)) ** 2
    return flat / flat.max()


def field(shape, seed, coverage=0.3, level=200):
    """A background of varying brightness, round cells that are up to 30 times as bright, and shot noise."""
    rng, (y, x) = np.random.default_rng(seed), np.ogrid[: shape[0], : shape[1]]
    sample, radius = np.full(shape, level * rng.uniform(0.7, 1.3)), min(shape) / 14
    for _ in range(round(-np.log(1 - coverage) * sample.size / (np.pi * radius**2))):
        centre = rng.uniform(0, shape)
        sample[(y - centre[0]) ** 2 + (x - centre[1]) ** 2 < radius**2] = level * rng.uniform(2, 30)
    return (rng.poisson(sample * flat_field(shape)) + rng.normal(OFFSET, 3, shape)).round().astype("uint16")


def error_of(estimate):
    return np.abs(estimate / flat_field(estimate.shape) - 1).max()


@pytest.fixture(scope="module")
def measurement(tmp_path_factory):
    """12 wells of 4 overlapping fields, in 2 channels."""
    wells = [(2, column) for column in range(1, 13)]
    folder = make(tmp_path_factory.mktemp("plate"), grid(wells, planes=1, step=(10, 14)))
    for seed, record in enumerate(folder.records):
        tifffile.imwrite(folder.path / record["file"], field(FIELD, seed, 0.05, 2000))
    return folder.path


@pytest.mark.parametrize(("coverage", "level"), [(0.1, 200), (0.55, 200), (0.3, 15)])
def test_the_estimate_from_48_noisy_fields_with_cells_is_within_3_percent(coverage, level):
    fields = [field((96, 128), seed, coverage, level) for seed in range(48)]
    (flat,) = zm.estimate_flatfield(fields, background=OFFSET).values()
    assert (flat.dtype, flat.max()) == ("float32", 1) and error_of(flat) < 0.03


def test_tissue_without_background_gives_a_rough_estimate_or_a_refusal():
    from scipy.ndimage import gaussian_filter

    def tissue(seed, grain):
        pattern = gaussian_filter(np.random.default_rng(seed).normal(size=(128, 128)), grain, mode="wrap")
        return np.exp(0.6 * pattern / pattern.std()) * flat_field(pattern.shape)

    assert error_of(*zm.estimate_flatfield([tissue(seed, 2) for seed in range(48)]).values()) < 0.08
    assert "unlike" in message_of(ValueError, zm.estimate_flatfield, [tissue(seed, 30) for seed in range(9)])


def test_saturated_fields_and_copies_are_left_out():
    fields = [field((48, 64), seed, 0.1) for seed in range(30)]
    saturated = [np.full((48, 64), 4000 + number, "uint16") for number in range(18)]
    assert error_of(*zm.estimate_flatfield(fields + saturated, background=OFFSET).values()) < 0.03
    assert "copies" in message_of(ValueError, zm.estimate_flatfield, fields[:1] * 9)


def test_an_estimate_is_reused_only_to_go_on_with_the_same_correction(out):
    wells = {f"A{number:02}": field((48, 64), number, 0.1)[None] for number in range(1, 13)}
    zm.write_plate(wells, out, axes="cyx", channels=["D"])
    zm.correct_illumination(out, "auto", wells=["A01"], in_place=True)
    assert error_of(zm.estimate_flatfield(out, background=OFFSET)["D"]) < 0.03
    zm.correct_illumination(out, "auto", background=OFFSET, wells=["A02"], in_place=True)
    records = [zm.open_image(out / f"A/0{well}/0").attrs["zarramid"]["illumination"][0] for well in "12"]
    assert records[0]["estimate"] != records[1]["estimate"]
    zm.write_plate(wells, out.with_name("auto"), axes="cyx", channels=["D"], flatfield="auto")


def test_a_plate_shows_its_flat_fields_before_and_after_conversion(measurement, out):
    for target in (measurement, zm.write_plate(measurement, out)):
        flats = zm.estimate_flatfield(target, background=np.full(FIELD, OFFSET))
        assert list(flats) == ["DAPI", "GFP"] and max(map(error_of, flats.values())) < 0.03
    assert list(zm.estimate_flatfield(out, channels="GFP")) == ["GFP"]
    assert 'no channel "RFP"' in message_of(ValueError, zm.estimate_flatfield, out, channels=["RFP"])
    assert "has 4 fields" in message_of(ValueError, zm.estimate_flatfield, out / "B/01/0")
    assert "too dark" in message_of(ValueError, zm.estimate_flatfield, out, background=9000)


def test_auto_is_the_estimate_in_every_front_end(measurement, tmp_path):
    flats = zm.estimate_flatfield(measurement, background=OFFSET)
    options = {"background": OFFSET, "wells": ["B03"]}
    expected = zm.write_plate(measurement, tmp_path / "a", flatfield=flats, **options).wells["B03"][0][...]
    zm.write_plate(measurement, tmp_path / "b", flatfield="auto", **options)
    zm.convert(measurement, tmp_path / "c", flatfield="auto", **options)
    cli(
        "convert",
        measurement,
        tmp_path / "d",
        "--flatfield",
        "auto",
        "--background",
        OFFSET,
        "--wells",
        "B03",
    )
    for name in "bcd":
        np.testing.assert_array_equal(zm.open_image(tmp_path / name / "B/03/0")[...], expected)


def test_a_correction_in_place_goes_on_with_its_first_estimate(measurement, tmp_path):
    arguments = ["--flatfield", "GFP=auto", "--background", OFFSET, "--in-place"]
    for name, steps in [
        ("once", [[]]),
        ("parts", [["--wells", "B01,B02,B03,B04,B05,B06,B07,B08,B09,B10"], []]),
    ]:
        zm.write_plate(measurement, tmp_path / name)
        for step in steps:
            cli("correct", tmp_path / name, *arguments, *step)
    assert files(tmp_path / "once") == files(tmp_path / "parts")


def test_a_tile_scan(tmp_path, out):
    tiles = [
        zm.write_image(
            field((48, 64), seed, 0.1), tmp_path / f"tiles/{seed}.ome.zarr", translation=(40 * y, 56 * x)
        )
        for seed, (y, x) in enumerate(np.ndindex(4, 5))
    ]
    for target in (tiles, zm.fuse(tiles)):
        assert error_of(*zm.estimate_flatfield(target, background=OFFSET).values()) < 0.03
    assert "blended" in message_of(ValueError, zm.estimate_flatfield, zm.fuse(tiles, blend="linear"))
    fused = zm.convert([tile.path for tile in tiles], out, fuse="linear", flatfield="auto", background=OFFSET)
    assert "estimate" in fused.attrs["zarramid"]["illumination"][0]
    assert "one flat field" in message_of(ValueError, zm.estimate_flatfield, [*tiles, field((48, 60), 0)])
