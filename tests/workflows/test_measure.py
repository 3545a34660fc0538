"""`measure`: scikit-image's numbers, for any chunks, threads and scheduler."""

import io
import math
import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from scipy import ndimage
from skimage.measure import regionprops_table

import zarramid as zm
from helpers import assert_same_bits, cli, edit_json, message_of, noise
from yokogawa import grid, make

IDS = ndimage.label(ndimage.uniform_filter(noise((60, 70)), 3) > 55)[0].astype("uint32")
PIXELS = noise((2, 60, 70), "uint16", 1)


@pytest.fixture
def image(out):
    options = {"scale": 0.5, "units": "um", "levels": 3, "chunks": 16}
    return zm.write_image(PIXELS, out, axes="cyx", channels=["a", "b"], labels={"ids": IDS}, **options)


def expected_columns(ids, pixels, names, scale, translation=(0, 0, 0)):
    """`pixels` has the channels first."""
    shapes = ["axis_major_length", "axis_minor_length"] + ["eccentricity"] * (ids.ndim == 2)
    statistics = ["mean", "min", "max", "std"]
    properties = ["label", "num_pixels", "area", "centroid", "bbox", *shapes]
    theirs = regionprops_table(
        ids,
        np.moveaxis(pixels, 0, -1).astype(float),
        properties + [f"intensity_{name}" for name in statistics],
        spacing=scale,
    )
    columns = {name: theirs[name] for name in ["label", "num_pixels", "area", *shapes]}
    for at, axis in enumerate("zyx"[-ids.ndim :]):
        columns[f"centroid_{axis}"] = theirs[f"centroid-{at}"] + translation[at]
        columns[f"bbox_min_{axis}"] = theirs[f"bbox-{at}"]
        columns[f"bbox_max_{axis}"] = theirs[f"bbox-{at + ids.ndim}"]
    for at, channel in enumerate(names):
        columns |= {f"{name}_{channel}": theirs[f"intensity_{name}-{at}"] for name in statistics}
        columns[f"sum_{channel}"] = ndimage.sum_labels(pixels[at].astype(float), ids, theirs["label"])
    return columns


def assert_agrees(table, expected):
    assert set(table) == set(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=1e-6, atol=1e-6, err_msg=name)


def assert_identical(table, other):
    assert table.columns == other.columns
    for name in table:
        if table[name].dtype == object:
            assert list(table[name]) == list(other[name])
        else:
            assert_same_bits(table[name], other[name])


@pytest.mark.parametrize(("name", "scale"), [("2d", (0.3, 0.7)), ("3d", (2.5, 0.4, 0.6))])
def test_real_nuclei_agree_with_scikit_image(name, scale, data, out):
    pixels, ids = (tifffile.imread(data / f"stardist/{kind}{name}.tif") for kind in ("img", "mask"))
    axes, place = "zyx"[-ids.ndim :], (5, -7, 100)[: ids.ndim]
    zm.write_image(
        pixels, out, axes=axes, scale=scale, translation=place, channels=["c"], chunks=23, labels={"ids": ids}
    )
    assert_agrees(zm.measure(out, "ids"), expected_columns(ids, pixels[None], "c", scale, place))


DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int64", "float16", "float32", "float64"]


@pytest.mark.parametrize("seed", range(20))
def test_random_labels_agree_with_scikit_image_for_any_chunks(seed, tmp_path):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    shape = [draw.randint(2, 6)] * draw.randint(0, 1) + [draw.randint(2, 30), draw.randint(2, 90)]
    smooth = ndimage.uniform_filter(rng.random(shape), draw.choice([1, 3, 15]))
    ids = np.digitize(smooth, np.quantile(smooth, [0.3, 0.5, 0.6, 0.9])).astype("uint16") * 3
    dtype, scale = np.dtype(DTYPES[seed % len(DTYPES)]), [draw.uniform(0.2, 2) for _ in shape]
    pixels = rng.normal(0, 1, (3, *shape)) * 10.0 ** rng.integers(-2, 3, (3, *shape))
    if dtype.kind != "f":
        pixels = rng.integers(-(2**40), 2**40, (3, *shape)) if dtype.kind != "b" else pixels > 0
    pixels, tables = pixels.astype(dtype), []
    for name in "ab":
        chunks = [[draw.randint(2, 2 * length) for length in (3, *shape)] for _ in range(2)]
        options = {"axes": "c" + "zyx"[-len(shape) :], "channels": list("rgb"), "scale": [1, *scale]}
        zm.write_image(pixels, tmp_path / name, chunks=chunks[0], levels=1, **options)
        zm.write_labels(ids, tmp_path / name, "ids", chunks=chunks[1][1:])
        limits = {"threads": draw.randint(1, 4), "memory": draw.choice([1000, None])}
        tables.append(zm.measure(tmp_path / name, "ids", channels=["b", 0], **limits))
    assert_agrees(tables[0], expected_columns(ids, pixels[[2, 0]], "br", scale))
    assert_identical(*tables)


def test_sums_are_exact_and_ids_may_be_any_integers(tmp_path):
    ids = np.array([[2**64 - 1] * 3, [2**53 + 1] * 3, [2**53, 0, 7]], "uint64")
    pixels = np.array([[2**62 + 1, 2**62, 2**62], [1, 2, 3], [4, 5, 6]], "uint64")
    zm.write_image(
        pixels, tmp_path / "a", channels=["c"], chunks=2, labels={"ids": ids, "signed": ids.view("int64")}
    )
    table = zm.measure(tmp_path / "a", "ids")
    assert table["label"].tolist() == [7, 2**53, 2**53 + 1, 2**64 - 1]
    assert table["sum_c"].tolist() == [6, 4, 6, 3 * 2**62 + 1]
    assert table["std_c"][-1] == pytest.approx(math.sqrt(2) / 3)
    assert zm.measure(tmp_path / "a", "signed")["label"][0] == -1

    floats = np.array([[1e300, 1, -1e300], [1, np.nan, 3], [np.inf, 0, 5e-324]])
    zm.write_image(floats, tmp_path / "b", channels=["c"], chunks=2, labels={"ids": ids})
    table = zm.measure(tmp_path / "b", "ids")
    np.testing.assert_array_equal(table["sum_c"], [5e-324, np.inf, np.nan, 1])
    np.testing.assert_array_equal(table["min_c"], [5e-324, np.inf, np.nan, -1e300])
    np.testing.assert_allclose(table["std_c"], [0, np.nan, np.nan, 1e300 * math.sqrt(2 / 3)])


def test_many_objects_are_merged_on_the_way(out):
    ids = np.random.default_rng(0).integers(1, 100_000, (600, 600), "uint32")
    table = zm.measure(
        zm.write_image(ids, out, channels=["c"], chunks=100, levels=1, labels={"ids": ids}), "ids"
    )
    labels, counts = np.unique(ids, return_counts=True)
    np.testing.assert_array_equal([table["label"], table["sum_c"]], [labels, labels * counts])


def test_a_time_series_has_a_row_for_each_object_and_time_point(out):
    ids = np.stack([IDS, IDS * 0, IDS[::-1]])
    pixels = noise((3, 1, 60, 70))
    zm.write_image(pixels, out, axes="tzyx", scale=(9, 5, 1, 1), channels=["c"], chunks=(2, 1, 32, 32))
    zm.write_labels(ids[:, None], out, "ids")
    frame = zm.measure(out, "ids").to_pandas()
    assert list(frame.columns[:2]) == ["t", "label"] and frame["t"].is_monotonic_increasing
    assert set(frame["t"]) == {0, 2} and set(frame["bbox_max_z"]) == {1}
    last = frame[frame["t"] == 2].drop(columns=["t", "centroid_z", "bbox_min_z", "bbox_max_z"])
    assert_agrees(last, expected_columns(ids[2], pixels[2], "c", (1, 1)))


def add_foreign_labels(image, name, ids, **transformations):
    """Labels as another tool may write them: one level, on any grid."""
    labels = zarr.open_group(f"{image.path}/labels")
    steps = [{"type": kind, kind: values} for kind, values in transformations.items()]
    axes = [{"name": axis, "type": "space"} for axis in "zyx"[-ids.ndim :]]
    entry = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    ome = {"version": "0.5", "multiscales": [entry], "image-label": {}}
    labels.create_group(name, attributes={"ome": ome}).create_array("s0", data=ids, chunks=(7,) * ids.ndim)
    labels.attrs["ome"] = {"version": "0.5", "labels": [*labels.attrs["ome"]["labels"], name]}


def test_labels_of_a_lower_level_are_measured_there(image):
    zm.write_labels(IDS[::2, ::2], image, "coarse")
    expected = expected_columns(IDS[::2, ::2], image.levels[1][...], "ab", (1, 1), (0.25, 0.25))
    assert_agrees(zm.measure(image, "coarse"), expected)


def test_labels_of_other_tools_are_placed_by_their_coordinates(image):
    add_foreign_labels(image, "floats", IDS.astype("float32"), scale=[1, 1])
    assert_identical(zm.measure(image, "floats"), zm.measure(image, "ids"))

    add_foreign_labels(image, "part", IDS[:10, :20], scale=[1.5, 0.5], translation=[5.5, 3])
    placed = np.pad(IDS[:10, :20].repeat(3, 0), [(10, 20), (6, 44)])
    with pytest.warns(UserWarning, match="pixels of level 0"):
        assert_agrees(zm.measure(image, "part"), expected_columns(placed, PIXELS, "ab", (0.5, 0.5)))

    add_foreign_labels(image, "floored", IDS[::4, :68:4], scale=[2, 2])
    with pytest.warns(UserWarning, match="pixels of level 2"):
        assert zm.measure(image, "floored")["num_pixels"].sum() == np.count_nonzero(IDS[::4, :68:4])

    add_foreign_labels(image, "quadrant", IDS[30:, 35:], scale=[0.5, 0.5], translation=[15, 17.5])
    with pytest.warns(UserWarning, match="pixels of level 0"):
        placed = np.pad(IDS[30:, 35:], [(30, 0), (35, 0)])
        assert_agrees(zm.measure(image, "quadrant"), expected_columns(placed, PIXELS, "ab", (0.5, 0.5)))

    add_foreign_labels(image, "beside", IDS[:10, :20], scale=[0.5, 0.5], translation=[99, 0])
    assert "beside the image" in message_of(ValueError, zm.measure, image, "beside")


def test_labels_without_time_apply_to_each_time_point_but_not_to_each_plane(tmp_path):
    movie, stack = (
        zm.write_image(PIXELS, tmp_path / axes, axes=axes, labels={"a": PIXELS}) for axes in ("tyx", "zyx")
    )
    for image in (movie, stack):
        add_foreign_labels(image, "ids", IDS, scale=[1, 1])
    sums = [ndimage.sum_labels(frame, IDS, range(1, IDS.max() + 1)) for frame in PIXELS]
    np.testing.assert_array_equal(zm.measure(movie, "ids")["sum_channel 0"], np.concatenate(sums))
    assert "Write a projection" in message_of(ValueError, zm.measure, stack, "ids")


def test_lengths_are_in_the_unit_of_x(out):
    ids = np.ones((3, 4, 5), "uint8")
    zm.write_image(ids, out, axes="zyx", scale=(1, 500, 500), units=("um", "nm", "nm"), labels={"ids": ids})
    table = zm.measure(out, "ids", channels=[])
    assert (table["area"][0], table["centroid_z"][0], table.columns[-1]) == (
        60 * 1000 * 500**2,
        1,
        "axis_minor_length",
    )


def test_no_pixel_is_read_where_there_is_no_object(image, out):
    zm.write_labels(np.pad(IDS[:16], [(0, 44), (0, 0)]), image, "top")
    expected = zm.measure(image, "top")
    (out / "0/c/0/1/0").write_bytes(b"damaged")
    assert_identical(zm.measure(image, "top"), expected)
    assert "0/c/0/1/0" in message_of(zm.FormatError, zm.measure, image, "ids")


def median(mask, pixels):
    return np.median(pixels[:, mask], axis=1)


def test_extra_functions_get_each_object_once(image):
    calls = []
    extra = {"median": median, "is_full": lambda mask, _: calls.append(mask.sum()) or mask.all()}
    table = zm.measure(image, "ids", channels=["b", "a"], extra=extra)
    assert table.columns[-3:] == ["median_b", "median_a", "is_full"] and table["is_full"].dtype == bool
    np.testing.assert_array_equal(table["median_a"], ndimage.median(PIXELS[0], IDS, table["label"]))
    assert Counter(calls) == Counter(table["num_pixels"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"extra": {"area": median}}, ValueError, 'a column "area" already'),
        ({"extra": {"x": lambda mask, _: 1 / 0}}, ZeroDivisionError, "'x' failed on the object"),
        ({"extra": {"x": lambda mask, _: None}}, TypeError, "Return a number"),
        ({"extra": {"x": lambda mask, _: mask}}, ValueError, "returned shape"),
        ({"extra": {"x": lambda mask, _: [1] * (1 + mask.sum() % 2)}}, ValueError, "as many numbers"),
        ({"extra": {"x": median}, "memory": 100}, ValueError, "Set memory higher"),
        ({"channels": ["c"]}, ValueError, 'no channel "c"'),
        ({"channels": ["a", 0]}, ValueError, "named twice"),
        ({"labels": "cells"}, FileNotFoundError, 'only \\["ids"\\]'),
        ({"overwrite": True}, ValueError, "Name that with table"),
        ({"wells": ["B03"]}, ValueError, "plate"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, error, message, image):
    with pytest.raises(error, match=message):
        zm.measure(image, **{"labels": "ids", **options})


def test_labels_without_objects_give_columns_without_rows(image):
    zm.write_labels(IDS * 0, image, "none")
    table = zm.measure(image, "none", extra={"x": median}, table="empty")
    assert (len(table), table.columns[-1], table["label"].dtype) == (0, "x", "int64")
    assert_identical(image.tables["empty"], table)


def test_labels_that_are_replaced_meanwhile_get_no_table(image):
    def replace(mask, pixels, done=[]):  # noqa: B006
        done or done.append(zm.write_labels(IDS[::-1], image, "ids", overwrite=True))
        return 0

    with pytest.raises(OSError, match="replaced"):
        zm.measure(image, "ids", extra={"x": replace}, table="stale", threads=1)
    assert not image.tables


def test_any_scheduler_gives_the_same_table(scheduler, image):
    def largest(mask, pixels):
        return pixels.max()

    extra, seen = {"largest": largest}, []
    table = zm.measure(image, "ids", extra=extra, scheduler=scheduler, progress=lambda *own: seen.append(own))
    assert_identical(table, zm.measure(image, "ids", extra=extra))
    assert seen[-1][0] == seen[-1][1]


def test_a_plate_gives_one_table_and_one_for_each_image(client, tmp_path, out):
    wells = ["B/02", "B/10", "C/01"]
    plate = zm.write_plate(
        make(tmp_path / "in", grid([(3, 1), (2, 10), (2, 2), (4, 4)])), out, fields="separate"
    )
    zm.segment(lambda pixels: pixels % 50 < 9, plate, "ids", channel=0, wells=wells)
    with pytest.warns(UserWarning, match="4 of its 16 images have no labels"):
        table = zm.measure(plate, "ids", table="features")
    frame = table.to_pandas()
    assert list(dict.fromkeys(zip(frame["well"], frame["image"], strict=True))) == [
        (w, i) for w in wells for i in "0123"
    ]
    own = frame[(frame["well"] == "B/10") & (frame["image"] == "2")].iloc[:, 2:].reset_index(drop=True)
    pd.testing.assert_frame_equal(plate.wells["B/10"][2].tables["features"].to_pandas(), own)
    assert_identical(zm.measure(plate, "ids", wells=wells, scheduler=client), table)
    assert "already" in message_of(FileExistsError, zm.measure, plate, "ids", wells=wells, table="features")


def test_images_of_a_plate_may_have_other_channels(image, tmp_path):
    other = zm.write_image(PIXELS[0], tmp_path / "other", units="um", channels=["z"], labels={"ids": IDS})
    table = zm.measure(zm.write_plate({"A01": image.path, "A02": other.path}, tmp_path / "plate"), "ids")
    assert (
        np.isnan(table["sum_a"]).tolist()
        == (table["well"] == "A/02").tolist()
        == (table["sum_z"] >= 0).tolist()
    )


def test_an_empty_well_adds_no_column_and_other_units_are_refused(image, tmp_path):
    empty = zm.write_image(image, tmp_path / "empty", labels={"ids": IDS * 0})
    plate = zm.write_plate({"A01": empty.path, "A02": image.path}, tmp_path / "plate")
    table = zm.measure(plate, "ids", extra={"median": median, "none": lambda *_: np.ma.masked})
    assert table.columns[-3:] == ["median_a", "median_b", "none"] and "median" not in table.columns
    assert np.isnan(table["none"]).all()
    cli("set", tmp_path / "plate/A/01/0", "--units", "y=nm,x=nm")
    assert "units differ" in message_of(ValueError, zm.measure, plate, "ids")


def test_the_command_prints_stores_and_saves(image, tmp_path, out):
    def rename(node):
        node["attributes"]["ome"]["omero"]["channels"][0]["label"] = "b"

    edit_json(out / "zarr.json", rename)
    expected = zm.measure(out, "ids").to_pandas()
    assert {"mean_b", "mean_b_2"} < set(expected)
    printed = cli("measure", out, "--labels", "ids").stdout
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed), float_precision="round_trip"), expected)

    arguments = ["measure", out, "--labels", "ids", "--table", "features", "--output", tmp_path / "t.parquet"]
    cli(*arguments, "--channels", "")
    assert "exists already" in cli(*arguments, code=1).stderr
    cli(*arguments, "--overwrite")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), expected)
    pd.testing.assert_frame_equal(image.tables["features"].to_pandas(), expected)
    assert ".csv or .parquet" in cli("measure", out, "--labels", "ids", "--output", "t.xlsx", code=2).stderr
