"""Tables: their types, ngio's back ends, and files as people save them."""

import gc
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import zarramid as zm
from helpers import cli, files, message_of, noise, write_table

IDS = np.zeros((40, 50), "uint32")
IDS[2:8, 3:9], IDS[20:30, 20:45] = 3, 8
COLUMNS = {"label": [3, 8], "area": [1.5, np.nan], "count": [-1, 2**60], "kind": ["größer", "=1+1"]}
HEADER = "FieldIndex,x_micrometer,y_micrometer,len_x_micrometer,len_y_micrometer"
CLEAN = f"{HEADER}\nleft,0,0,6.5,8\nright,8.25,4,6,8\nlow,1,20,1200,1.125\n"


@pytest.fixture
def image(out):
    return zm.write_image(noise((40, 50)), out, scale=0.5, units="um", labels={"ids": IDS})


def assert_holds(table, columns):
    pd.testing.assert_frame_equal(table.to_pandas(), pd.DataFrame(columns), check_like=True)


def test_a_table_goes_to_other_libraries_and_comes_back(tmp_path):
    import polars
    import pyarrow

    columns = COLUMNS | {"large": np.array([1, 2**64 - 1], "uint64"), "is_round": [True, False]}
    table = zm.Table(columns)
    table.save(tmp_path / "t.parquet")
    assert (
        polars.DataFrame(table)["kind"].to_list()
        == pyarrow.table(table)["kind"].to_pylist()
        == COLUMNS["kind"]
    )
    frames = [polars.DataFrame(table), pyarrow.table(table), table.to_pandas().set_index("label")]
    for other in [*frames, pd.read_parquet(tmp_path / "t.parquet"), tmp_path / "t.parquet", dict(table)]:
        assert_holds(pickle.loads(pickle.dumps(zm.Table(other))), columns)
    column = table["count"]
    del table
    gc.collect()
    assert column.tolist() == COLUMNS["count"] and not column.flags.writeable


def test_text_stays_text_in_a_spreadsheet_and_a_notebook(tmp_path):
    table = zm.Table({"@name": ["=1+1", 'a;"b"', "<b>"], "x": [-1.0, np.nan, 1e-9]})
    table.save(tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == '"\'@name","x"\n"\'=1+1",-1.0\n"a;""b""",\n"<b>",1e-9\n'
    assert "<td>&lt;b&gt;</td>" in table._repr_html_() and "3 rows" in table._repr_html_()
    assert "exists already" in message_of(FileExistsError, table.save, tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("columns", "error", "message"),
    [
        ({"a": [1], "b": [1, 2]}, ValueError, "equally long"),
        ({"a": [1, "x"]}, TypeError, "only numbers"),
        ({"a": [2**60, None]}, ValueError, "would be rounded"),
        ({"a": np.zeros((2, 2))}, ValueError, "one value for each row"),
        ({}, ValueError, "no columns"),
        ({"area": [1]}, ValueError, 'no column "label"'),
        ({"label": [1.5]}, ValueError, "no id"),
        ({"label": [1]} | dict.fromkeys(HEADER.split(",")[1:], (-1,)), ValueError, "a length from 0"),
    ],
)
def test_what_is_no_table_of_objects_is_refused(columns, error, message, image):
    before = files(image.path)
    assert message in message_of(error, zm.write_table, columns, image, "t", labels="ids")
    assert files(image.path) == before


def test_a_table_is_tied_to_its_labels(place):
    image = zm.write_image(IDS, place / "image", labels={"ids": IDS}, **place.options)
    zm.write_table({"note": ["x"]}, image, "notes")
    zm.write_table({"label": [1.0]}, image, "features", labels="ids")
    assert "already" in message_of(FileExistsError, zm.write_table, COLUMNS, image, "Features")
    assert "no labels" in message_of(ValueError, zm.write_table, COLUMNS, image, "t", labels="cells")
    assert "can't name a table" in message_of(ValueError, zm.write_table, COLUMNS, image, "../t")
    zm.write_table(COLUMNS, image, "features", labels="ids", overwrite=True)
    assert list(image.tables) == ["notes", "features"] and zm.verify(image).ok
    assert_holds(image.tables["features"], COLUMNS)
    assert "describe the ids" in message_of(ValueError, zm.write_labels, IDS, image, "ids", overwrite=True)


def test_a_table_joins_an_image_that_is_being_written(out):
    with zm.create_image(out, IDS.shape, "uint32") as image:
        image[...] = IDS
        zm.write_table(COLUMNS, image, "features")
        image[0] = 1
    assert_holds(image.tables["features"], COLUMNS)


def test_info_lists_tables_and_verify_checks_them_and_convert_copies_them(image, tmp_path, out):
    zm.measure(image, "ids", table="features")
    assert "features (of ids)" in cli("info", out).stdout
    listed = json.loads(cli("info", out, "--json").stdout)["tables"]
    assert listed == [{"name": "features", "type": "feature_table", "labels": "ids"}]
    for copy in (zm.convert(out, tmp_path / "old", version="0.4"), zm.convert(out, tmp_path / "one.ozx")):
        assert_holds(copy.tables["features"], dict(image.tables["features"]))

    file = out / "tables/features/table.parquet"
    for damage in (lambda: file.write_bytes(file.read_bytes()[:-9]), file.unlink):
        damage()
        (problem,) = zm.verify(out).problems
        assert problem.kind == "damaged" and "table.parquet" in problem.message
    file.parent.rename(tmp_path / "gone")
    assert [problem.kind for problem in zm.verify(out).problems] == ["missing"]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ngio_and_zarramid_read_each_others_tables(version, out):
    import ngio
    from ngio.tables import FeatureTable

    image = zm.write_image(IDS, out, scale=0.5, units="um", labels={"ids": IDS}, version=version)
    theirs, frame = ngio.open_ome_zarr_container(out), pd.DataFrame(COLUMNS)
    for backend in ["anndata", "csv", "json", "parquet"]:
        theirs.add_table(backend, FeatureTable(frame, reference_label="ids"), backend=backend)
        theirs.add_table(f"{backend}_boxes", theirs.build_masking_roi_table("ids"), backend=backend)
        assert_holds(image.tables[backend], COLUMNS)
        assert image.rois[f"{backend}_boxes"] == {"3": np.s_[2:8, 3:9], "8": np.s_[20:30, 20:45]}

    measured = zm.measure(image, "ids", table="features")
    area = dict(zip(HEADER.split(",")[1:], ([10], [10], [12.5], [5]), strict=True))
    zm.write_table({"name": ["01"]} | area, image, "fields")
    zm.write_table({"label": [8]} | area, image, "boxes", labels="ids")
    zm.write_table({"drug": ["a"]}, image, "other")
    cli("set", out, "--scale", "2")
    assert (
        zm.verify(out).ok
        and image.rois["parquet_boxes"] == image.rois["csv_boxes"] == image.rois["json_boxes"]
    )

    theirs = ngio.open_ome_zarr_container(out)
    features = theirs.get_feature_table("features")
    assert features.reference_label == "ids" and list(theirs.get_table("other").dataframe["drug"]) == ["a"]
    assert_holds(measured, features.dataframe.reset_index())
    for roi in (theirs.get_roi_table("fields").get("01"), theirs.get_masking_roi_table("boxes").get_label(8)):
        np.testing.assert_array_equal(theirs.get_image().get_roi_as_numpy(roi), IDS[20:30, 20:45])


def test_an_old_table_of_fractal_has_typed_columns(data):
    (image,) = zm.open_plate(data / "fractal-tasks-core/plate_ones.zarr").wells["B/03"]
    table = image.tables["FOV_ROI_table"]
    assert (len(table), table["FieldIndex"].dtype, table["len_x_micrometer"].dtype) == (2, object, float)


@pytest.mark.parametrize("compression", ["snappy", "gzip", "lz4", "none"])
def test_parquet_files_of_other_writers(compression, tmp_path):
    frame = pd.DataFrame(
        {
            "small": np.array([255, 1], "uint8"),
            "wide": np.array([2**32 - 1, 1], "uint32"),
            "gaps": pd.array([None, 4], "Int32"),
            "half": np.array([0.5, 2], "float16"),
            "group": pd.Categorical(["a", None]),
            "day": pd.to_datetime(["2024-01-02", None]),
            "list": [[1, 2], []],
        }
    )
    frame.to_parquet(tmp_path / "t.parquet", compression=compression, row_group_size=1)
    expected = {"small": [255, 1], "wide": [2**32 - 1, 1], "gaps": [np.nan, 4], "half": [0.5, 2]}
    texts = {"group": ["a", ""], "day": ["2024-01-02T00:00:00Z", ""], "list": ["[1, 2]", "[]"]}
    assert_holds(zm.Table(tmp_path / "t.parquet"), expected | texts)


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1200", "1.200"),
    "quoted commas": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.splitlines()),
    "tabs": CLEAN.replace(",", "\t"),
    "upper case": CLEAN.replace(HEADER, HEADER.upper()),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "title": "Fields of well B03, day 2\n\n" + CLEAN,
    "title as wide as the header": "Fields;well B03;day 2;Ann;checked\n" + GERMAN,
    "title with a comma": "Fields, day 2\n" + GERMAN,
    "padded title": "\ufeffFields;;;;\r\n;;;;\r\n" + GERMAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("right", f"{HEADER}\nright"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_table_is_the_clean_one(form, image, tmp_path, out):
    for name, text in [("clean", CLEAN), ("saved", SAVED[form])]:
        write_table(out, name, {})
        (out / "tables" / name / "table.csv").write_bytes(text.encode())
    assert_holds(image.tables["saved"], pd.read_csv(out / "tables/clean/table.csv"))
    for own in (image, zm.convert(out, tmp_path / "copy", scale=0.75)):
        assert own.rois["saved"] == image.rois["clean"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (CLEAN + "Total,9.25,24,1212.5,17.125\n", 'line 5, which begins with "Total", sums up'),
        (CLEAN + "Total,,,1212.5,\n", '"Total", sums up'),
        ("label,area\n1,5\nSum,7\n", '"Sum", sums up'),
        (CLEAN + "exported on Monday\n", 'line 5, which begins with "exported on Monday", has only 1'),
        (CLEAN.replace("y_micrometer,len_x", ",len_x"), "line 1.*doesn't name each column"),
        ("1,2\n3,4\n", "no names"),
        ("name,x,n\na,30,1\nb,40,1\nTotal (2),70,7\n", "sums up"),
        ("name,x\na,3\nb,5\nMean,4\n", "sums up"),
        ("label,x\n1,3\n2,5\nmeasured by Ann,\n", "is a note"),
        ("well,drug,\nB/03,dmso,note\nB/04,taxol,x\n", "line 1.*doesn't name each column"),
        ("Results;Plate 7\nid;area\n1;10,5\n2;3\n", "line 2.*has only words"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2.*never closed"),
        ("a;b\n1,234;5\n", "1,234 may have decimals or thousands"),
        ("a,a\n1,2\n", 'two columns named "a"'),
        ("name\ngrößer\n".encode("cp1252"), "line 2.*not in UTF-8"),
    ],
)
def test_what_is_unclear_or_no_data_is_named(text, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(zm.FormatError, match=message):
        zm.Table(tmp_path / "t.csv")


def test_a_comma_in_a_name_does_not_change_the_separator(tmp_path):
    (tmp_path / "t.csv").write_text("label;area, um2\n1;10,5\n2;20,5\n3;1,5\n")
    assert_holds(zm.Table(tmp_path / "t.csv"), {"label": [1, 2, 3], "area, um2": [10.5, 20.5, 1.5]})


@pytest.mark.parametrize(
    "columns",
    [
        {"drug": ["-ctrl", "b", ""], "dose": [10, 10, 10]},
        {"a": [1, np.nan, 2], "b": [1, np.nan, 1]},
    ],
)
def test_a_saved_csv_file_comes_back(columns, tmp_path):
    zm.Table(columns).save(tmp_path / "t.csv")
    assert_holds(zm.Table(tmp_path / "t.csv"), columns)


def test_gaps_in_data_frames_stay_gaps():
    import polars
    import pyarrow

    categories = pyarrow.table({"c": pyarrow.array(["a", None, "b"]).dictionary_encode()})
    assert zm.Table(categories)["c"].tolist() == ["a", "", "b"]
    large = {"id": [2**53 + 1, None]}
    for frame in (pyarrow.table(large), polars.DataFrame(large), pd.DataFrame(large, dtype="Int64")):
        assert "rounded" in message_of(ValueError, zm.Table, frame)


def test_each_region_gets_a_name_of_its_own(image):
    area = dict.fromkeys(HEADER.split(",")[1:], (1, 2))
    zm.write_table(pd.DataFrame(area, index=["left", "right"]), image, "named")
    zm.write_table({"kind": ["a", "a"]} | area, image, "numbered")
    assert (list(image.rois["named"]), list(image.rois["numbered"])) == (["left", "right"], ["0", "1"])
    assert "two regions" in message_of(ValueError, zm.write_table, {"name": ["a", "a"]} | area, image, "t")


def test_names_that_look_like_something_else_stay_names(tmp_path):
    (tmp_path / "t.csv").write_text(
        'name,well,list,x,ok\na,01,"1,2",0.5,TRUE\nb,02,"3,4",NA,false\ntotal,3,5,7,true\n'
    )
    texts = {"name": ["a", "b", "total"], "well": ["01", "02", "3"], "list": ["1,2", "3,4", "5"]}
    assert_holds(zm.Table(tmp_path / "t.csv"), texts | {"x": [0.5, np.nan, 7], "ok": [True, False, True]})
