"""Metadata: the specification's rules, other tools' output, and malformed documents."""

import json
import shutil

import pytest
import zarr

import zarramid as zm
from helpers import edit_json, noise

# Public samples that break a rule, and a part of what is said about each.
UNSOUND = {
    "fractal-tasks-core/plate_ones.zarr": "window.end must be a number",
    "ome-zarr-examples/invalid/image-01.zarr": "empty group",
    "ome-zarr-examples/invalid/image-02.zarr": "multiscales must",
    "ome-zarr-examples/invalid/image-03.zarr": "there is no array",
    "ome-zarr-examples/invalid/image-04.zarr": "has 3 axes",
    "ome-zarr-examples/valid/plate-01.zarr": 'path must be "B/1"',
    "zarr-java/ome/v0.4": "window must be given",
    "zarr-java/ome/v0.5": "as many levels",
}


def write(out):
    labels = {"cells": noise((16, 16), "uint8")}
    zm.write_image(noise((2, 16, 16)), out, axes="cyx", chunks=8, levels=2, labels=labels)


def problems(root):
    return [
        (problem.kind, problem.path.relative_to(root).as_posix(), problem.message)
        for problem in zm.verify(root).problems
    ]


def assert_one(root, kind, path, words):
    [(found_kind, found_path, message)] = problems(root)
    assert (found_kind, found_path) == (kind, path) and words in message, message


def edit_entry(image, change):
    edit_json(image / "zarr.json", lambda it: change(it["attributes"]["ome"]["multiscales"][0]))


def steps(entry):
    return entry["datasets"][1]["coordinateTransformations"]


def stores(folder):
    if any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
        return [folder]
    children = (child for child in folder.iterdir() if child.is_dir() and child.name != "ngff-spec")
    return [store for child in children for store in stores(child)]


def test_other_tools_output(data):
    reports = {store.relative_to(data).as_posix(): zm.verify(store) for store in stores(data)}
    assert len(reports) > 70
    assert {name for name, report in reports.items() if not report.ok} == set(UNSOUND)
    for name, words in UNSOUND.items():
        assert words in reports[name].problems[0].message
    assert "no schema" in reports["rome/test_ngff_image_v02.ome.zarr"].notes[0].message


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (lambda entry: entry.pop("axes"), "schema", "axes must be given"),
        (lambda entry: steps(entry).pop(0), "schema", "exactly one scale"),
        (lambda entry: steps(entry).reverse(), "spec", "a scale, and then"),
        (lambda entry: steps(entry)[0]["scale"].pop(), "spec", "each of the 3 axes"),
        (lambda entry: entry["axes"][0].update(name="wavelength"), "spec", "dimension_names"),
        (lambda entry: entry["datasets"][1].update(path="../1"), "spec", "not inside"),
        (lambda entry: (entry.pop("metadata"), entry["datasets"].reverse()), "spec", "large to small"),
    ],
)
def test_a_broken_rule_is_one_problem(out, change, kind, words):
    write(out)
    edit_entry(out, change)
    assert_one(out, kind, "zarr.json", words)


def test_axes_have_an_order(out):
    zm.write_image(noise((2, 8, 8)), out, axes="cyx", version="0.4")
    edit_json(out / ".zattrs", lambda it: it["multiscales"][0]["axes"].reverse())
    assert_one(out, "spec", ".zattrs", "in the order")


def test_labels_have_their_images_levels_and_hold_integers(out):
    write(out)
    edit_entry(out / "labels/cells", lambda entry: entry["datasets"].pop())
    assert_one(out, "spec", "labels/cells/zarr.json", "as many levels")
    shutil.rmtree(out / "labels/cells")
    assert_one(out, "missing", "labels/cells", "listed as an image")
    zm.write_image(noise((16, 16), "float32"), out / "labels/cells", levels=2)
    assert_one(out, "spec", "labels/cells/zarr.json", "must be integers")


def test_broken_metadata_hides_no_chunk(out):
    write(out)
    for name in ("zarr.json", "labels/cells/0/c/0/0"):
        (out / name).write_text("{")
    assert [problem[:2] for problem in problems(out)] == [
        ("damaged", "labels/cells/0/c/0/0"),
        ("damaged", "zarr.json"),
    ]


def test_a_shrunken_level_0_is_not_propagated_by_repair(out):
    zm.write_image(noise((16, 16)), out, levels=3)
    edit_json(out / "0/zarr.json", lambda it: it.update(shape=[8, 16]))
    assert not zm.verify(out, repair=True).repaired
    assert_one(out, "stale", "1", "level 0 makes it [4, 8]")


def test_a_plate_is_walked(out):
    def group(path, **ome):
        zarr.create_group(out / path, attributes={"ome": {"version": "0.5", **ome}}, overwrite=False)

    wells = [{"path": f"B/0{n + 1}", "rowIndex": 0, "columnIndex": n} for n in range(2)]
    lines = {"rows": [{"name": "B"}], "columns": [{"name": "01"}, {"name": "02"}]}
    group("", plate={**lines, "wells": wells, "acquisitions": [{"id": 0}, {"id": 1}]})
    group("B/01", well={"images": [{"path": "0", "acquisition": 7}]})
    write(out / "B/01/0")
    (out / "B/01/0/1/c/0/0/0").unlink()
    (out / "B/01/loop").symlink_to(out)
    remaining = [("spec", "B/01/zarr.json"), ("missing", "B/02")]
    assert [problem[:2] for problem in problems(out)] == [("missing", "B/01/0/1/c/0/0/0"), *remaining]
    assert [remark.path for remark in zm.verify(out, repair=True).repaired] == [out / "B/01/0"]
    assert [problem[:2] for problem in problems(out)] == remaining


def variants(value):
    """Copies of a document, each with one invalid value."""
    yield from (None, -1, 0, 3, 2**62, "x", [], {})
    if isinstance(value, dict):
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
            yield from ({**value, key: item} for item in variants(value[key]))
    elif isinstance(value, list):
        yield value[1:]
        for at in range(len(value)):
            yield from ([*value[:at], item, *value[at + 1 :]] for item in variants(value[at]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["zarr.json", "0/zarr.json", "1/zarr.json"])
def test_any_metadata_gets_a_report(out, name):
    zm.write_image(noise((9, 7)), out, chunks=2, shards=4, levels=3)
    for document in variants(json.loads((out / name).read_text())):
        (out / name).write_text(json.dumps(document))
        assert all(problem.path.is_relative_to(out) for problem in zm.verify(out, threads=1).problems)
