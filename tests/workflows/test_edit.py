"""Changing metadata, and removing labels and tables, without rewriting pixels."""

import io
import shutil
import time

import pytest
import zarr

import zarramid as zm
from helpers import chunk_files, cli, coordinates, files, looks, message_of, noise, stamps, write_table
from yokogawa import grid, make

PIXELS = noise((2, 4, 40, 60))
NEW = {"scale": {"z": 3, "y": 250, "x": 250}, "translation": {"x": -1000}, "units": {"y": "nm", "x": "nm"}}


def write(path, **options):
    geometry = {"scale": (1, 2, 0.5, 0.5), "units": "um", **options}
    image = zm.write_image(
        PIXELS, path, axes="czyx", levels=2, factors=(1, 1, 2, 2), labels={"ids": PIXELS[0]}, **geometry
    )
    zm.write_labels(PIXELS[1, :, ::2, ::2], image, "coarse")
    return image


def places(image):
    return [coordinates(own) for own in (image, *image.labels.values())] + [
        (level.scale, level.translation) for own in (image, *image.labels.values()) for level in own.levels
    ]


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_an_update_gives_the_metadata_of_a_new_write_and_touches_no_chunk(version, tmp_path, out):
    write(out, version=version)
    write_table(out, "fields", {"a": (5, 10, 10, 5)})
    before, image = stamps(out), zm.open_image(out, "r+")
    rois = dict(image.rois)
    image.update(
        name="new",
        channels=["DAPI", zm.Channel(None, color="red", window=(-5, 900))],
        attrs={"by": "me"},
        **NEW,
    )

    fresh = write(
        tmp_path / "fresh",
        version=version,
        scale=NEW["scale"],
        translation=NEW["translation"],
        units={"z": "um", **NEW["units"]},
    )
    assert places(image) == places(fresh)
    assert (image.name, image.attrs["by"], dict(image.rois)) == ("new", "me", rois)
    assert looks(image) == [("DAPI", *looks(fresh)[0][1:]), ("channel 1", "FF0000", (-5, 900))]
    chunks = [name for name, data in chunk_files(out).items() if data and not name.startswith("tables")]
    assert [stamps(out)[name] for name in chunks] == [before[name] for name in chunks]
    image[0, 0] = 7
    image.close()
    assert zm.verify(out).ok and not list(out.rglob(".zarramid"))


def test_a_refused_update_changes_nothing(out):
    write(out)
    write_table(out, "fields", {"a": (5, 10, "ten", 5)})
    before, image = files(out), zm.open_image(out, "r+")
    assert "can't be converted" in message_of(zm.FormatError, image.update, name="new", scale=3)
    assert "1 channels are named" in message_of(ValueError, image.update, name="new", channels=["a"])
    assert "reserved" in message_of(ValueError, image.update, attrs={"multiscales": 1})
    assert "coordinates of their image" in message_of(ValueError, image.labels["ids"].update, scale=3)
    assert "read-only" in message_of(io.UnsupportedOperation, zm.open_image(out).update, name="new")
    with pytest.raises(io.UnsupportedOperation):
        del zm.open_image(out).labels["ids"]
    image.close()
    assert files(out) == before


def test_an_interrupted_overwrite_is_not_discarded_by_an_edit(out):
    image = write(out, chunks=20)
    failing = zm.map_blocks(lambda pixels, block: pixels if block.number < 3 else 1 / 0, image, blocks=20)
    with pytest.raises(ZeroDivisionError):
        zm.write_image(failing, out, overwrite=True, resume="job", threads=1)
    before = files(out)
    assert "was interrupted" in cli("set", out, "--name", "new", code=1).stderr
    assert files(out) == before


def test_the_commands_work_in_folders_and_buckets(place, tmp_path):
    write(tmp_path / "local")
    write_table(tmp_path / "local", "fields", {"a": (5, 10, 10, 5)})
    write_table(tmp_path / "local", "other", {"a": (0, 0, 10, 5)})
    image = zm.convert(tmp_path / "local", place / "image", **place.options)
    rois = image.rois["fields"]
    cli("set", image.path, "--scale", "y=2,x=2", "--channels", "a:red,b", *place.flags)
    cli("remove", image.path, "--labels", "ids", *place.flags)
    cli("remove", image.path, "--table", "other", *place.flags)
    # In a bucket, an open image may miss what other processes have done in the last second.
    time.sleep(1)
    assert (image.scale, image.labels["coarse"].scale) == ((1, 2, 2, 2), (2, 4, 4))
    assert (list(image.labels), list(image.tables), image.rois["fields"]) == (["coarse"], ["fields"], rois)
    assert not [
        name
        for name in place.files("image")
        if name.startswith(("labels/ids", "tables/other")) or ".zarramid" in name
    ]
    assert (
        'no labels "ids", only ["coarse"]'
        in cli("remove", image.path, "--labels", "ids", *place.flags, code=1).stderr
    )
    cli("verify", image.path, *place.flags)


@pytest.mark.parametrize("name", ["..", "../0", "", ".", "ids/0", "/"])
def test_only_a_child_can_be_removed(name, out):
    write(out)
    write_table(out, "fields", {"a": (5, 10, 10, 5)})
    before, image = files(out), zm.open_image(out, "r+")
    for children in (image.labels, image.tables, image.rois):
        with pytest.raises(KeyError):
            del children[name]
    assert files(out) == before


@pytest.mark.slow
def test_an_image_of_ngio_is_edited_and_ngio_reads_it(data, out):
    import ngio

    shutil.copytree(data / "ngio/v05/images/test_image_tczyx.zarr", out)
    image = zm.open_image(out)
    rois, (name, *others) = dict(image.rois), image.labels
    cli("set", out, "--scale", "y=3,x=3", "--name", "new")
    theirs = ngio.open_ome_zarr_container(out)
    assert (theirs.get_image().pixel_size.x, theirs.get_label(name).pixel_size.x, dict(image.rois)) == (
        3,
        3,
        rois,
    )
    cli("remove", out, "--labels", name)
    cli("remove", out, "--table", "well_ROI_table")
    theirs = ngio.open_ome_zarr_container(out)
    assert theirs.list_labels() == others and "well_ROI_table" not in theirs.list_tables()


def test_removing_labels_keeps_and_names_their_tables(out):
    write(out)
    zarr.create_group(out / "tables", attributes={"tables": ["features"]})
    zarr.create_group(out / "tables/features", attributes={"region": {"path": "../labels/ids"}})
    image = zm.open_image(out, "r+")
    with pytest.warns(UserWarning, match=r'\["features"\] describe the removed labels'):
        del image.labels["ids"]
    del image.labels["coarse"], image.tables["features"]
    assert (list(image.labels), list(image.tables), zm.verify(out).ok) == ([], [], True)
    assert list(zm.write_labels(PIXELS[0], image, "ids").shape) == [4, 40, 60]


def test_a_plate_changes_only_if_the_change_suits_every_image(tmp_path, out):
    plate = zm.write_plate(make(tmp_path / "in", grid([(2, 3), (2, 4)])), out)
    zm.segment(lambda pixels: pixels % 3, plate, "ids", channel=0)
    last, editable = plate.wells["B/04"][0], zm.open_plate(out, "r+")
    rois = dict(last.rois)
    write_table(last.path, "broken", {"a": (5, 10, "ten", 5)})
    before = files(out)
    assert "B/04" in message_of(zm.FormatError, editable.update, name="new", scale={"x": 9})
    assert files(out) == before

    editable.remove_table("broken")
    cli("set", out, "--name", "new", "--scale", "x=9", "--attrs", '{"by": "me"}')
    assert (plate.name, plate.attrs["by"], dict(last.rois)) == ("new", "me", rois)
    assert [
        (own.scale[-1], own.labels["ids"].scale[-1], "by" in own.attrs) for (own,) in plate.wells.values()
    ] == [(9, 9, False)] * 2
    editable.remove_labels("ids")
    assert not any(own.labels for (own,) in plate.wells.values()) and zm.verify(out).ok


def test_a_mosaic_grows_from_its_new_coordinates(out):
    with zm.create_mosaic(out, "uint16", scale=2, levels=1, chunks=16) as mosaic:
        mosaic.add(PIXELS[0, 0], y=0, x=0)
    zm.open_image(out, "r+").update(scale=1, translation=100)
    with zm.open_mosaic(out) as mosaic:
        mosaic.add(PIXELS[0, 1], y=-32, x=-32)
    assert zm.open_image(out).translation == (68, 68)


def test_the_ome_xml_follows(vendor, out):
    cli("convert", vendor / "czi/ndevio/0T-4C-0Z-7pos.czi", out)
    cli("set", out / "3", "--channels", "first,b,c,d")
    assert (out / "OME/METADATA.ome.xml").read_text().count('Name="first"') == 1
    cli("convert", vendor / "czi/ndevio/0T-4C-5Z.czi", out.parent / "one")
    cli("set", out.parent / "one", "--scale", "x=7.5")
    assert 'PhysicalSizeX="7.5"' in (out.parent / "one/OME/METADATA.ome.xml").read_text()
