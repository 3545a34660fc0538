"""Unknown nodes and attributes survive every command that rewrites or copies."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import zarramid as zm
from helpers import assert_same_bits, cli, noise, ome

PIXELS, IDS = noise((2, 20, 24)), noise((20, 24), "uint8") % 5
OPTIONS = {"axes": "cyx", "channels": ["DAPI", "GFP"], "levels": 2, "scale": 0.5, "units": "um"}
#: Names that don't belong to levels, although some look as if they did.
NAMES = ["raw", "analysis", "notes.txt", "s9", "7", "OME2", "Größe 1", "c", "_x", "tables2"]


def random_value(chance, depth=0):
    scalars = [None, True, -3, 2**64 + 1, -(10**40), 0.1, 1e300, 1.0, "", 'µ\n"', "NaN"]
    match chance.randrange(3 if depth < 2 else 1):
        case 0:
            return chance.choice(scalars)
        case 1:
            return [random_value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return {chance.choice(NAMES): random_value(chance, depth + 1) for _ in range(chance.randrange(3))}


def node(path, mode="r"):
    return zarr.open(str(path), mode=mode)


class Extras:
    """Random additions to a store. Each comes with a function that checks that a store still has it."""

    def __init__(self, root, seed):
        self.root, self.chance, self.checks = root, random.Random(seed), []

    def attribute(self, path, within=lambda attributes: attributes):
        key, value, stored = f"key{len(self.checks)}", random_value(self.chance), node(self.root / path, "r+")
        attributes = stored.attrs.asdict()
        within(attributes)[key] = value
        stored.attrs.update(attributes)
        self.checks.append((path, key, lambda it: repr(within(node(it).attrs.asdict())[key]) == repr(value)))
        return key

    def members(self, path, depth=0):
        group = node(self.root / path, "r+")
        for name in self.chance.sample(NAMES, self.chance.randrange(3 - depth) + (depth == 0)):
            kind, inner = self.chance.choice(["file", "folder", "array", "group"]), f"{path}/{name}"
            if kind in ("file", "folder"):
                self.file(inner if kind == "file" else f"{inner}/deep/er.bin")
                continue
            if kind == "array":
                self.array(group, inner)
            else:
                group.create_group(name)
                self.members(inner, depth + 1)
            self.attribute(inner)

    def file(self, path):
        data = self.chance.randbytes(self.chance.randrange(50))
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data)
        self.checks.append((path, "bytes", lambda it: it.read_bytes() == data))

    def array(self, group, path):
        shape = self.chance.choice([PIXELS.shape, (2, 10, 12), (7,), (3, 4)])
        pixels = noise(shape, self.chance.choice(["uint16", "float32", "bool", "int64"]))
        group.create_array(Path(path).name, data=pixels, chunks=[max(1, it // 2) for it in shape])
        self.checks.append((path, "pixels", lambda it: np.array_equal(node(it)[...], pixels)))

    def image(self, path):
        def ngff(attributes):
            return attributes.get("ome", attributes)

        for level in ("", "/0", "/labels", "/labels/ids", "/labels/ids/0"):
            self.attribute(path + level)
        # Version 0.4 has no `ome` key, so what is under it moves up, and stays there.
        key = self.attribute(path, ngff)
        self.checks[-1] = (path, key, lambda it: key in node(it).attrs or key in ome(it))
        for within in (
            lambda it: ngff(it)["multiscales"][0],
            lambda it: ngff(it)["omero"],
            lambda it: ngff(it)["omero"]["channels"][1],
        ):
            self.attribute(path, within)
        self.attribute(f"{path}/labels/ids", lambda it: ngff(it)["image-label"])
        for group in ("", "/labels", "/labels/ids"):
            self.members(path + group)

    def lacking_in(self, store):
        def holds(path, check):
            try:
                return check(store / path)
            except (OSError, LookupError, ValueError):
                return False

        return [(path, what) for path, what, check in self.checks if not holds(path, check)]


def build(kind, path, version, seed):
    extras = Extras(path, seed)
    if kind == "image":
        zm.write_image(PIXELS, path, labels={"ids": IDS}, version=version, **OPTIONS)
        extras.image(".")
        return extras
    zm.write_labels(
        IDS, zm.write_plate({"B02": PIXELS}, path, version=version, **OPTIONS).wells["B02"][0], "ids"
    )
    extras.image("B/02/0")
    extras.attribute(".", lambda it: it.get("ome", it)["plate"])
    extras.attribute("B/02", lambda it: it.get("ome", it)["well"])
    for group in (".", "B", "B/02"):
        extras.attribute(group)
        extras.members(group)
    return extras


def commands(kind, it, copy, other, chance):
    """Each command returns the path of its result. `other` is a different NGFF version."""
    image, flat = it if kind == "image" else it / "B/02/0", it.parent / "flat.npy"
    np.save(flat, np.ones(IDS.shape))

    def run(*arguments):
        return cli(*arguments) and (copy if copy in arguments else it)

    def through_a_file():
        packed = copy.with_suffix(".ozx")
        return cli("convert", it, packed, "--version=0.5") and run("convert", packed, copy, "--version=0.5")

    def regions():
        with zm.open_image(image, "r+") as live:
            live[:, :3] = live.labels["ids"][:3] = 200
        return it

    def repair():
        zm.build_pyramid(image, levels=2)
        max((image / "1").rglob("0"), key=lambda path: len(path.parts)).unlink()
        return zm.verify(it, repair=True).repaired and it

    write = zm.write_image if kind == "image" else zm.write_plate
    return [
        lambda: run("convert", it, copy),
        lambda: run("convert", it, copy, "--version", other, "--chunks=7"),
        lambda: run("convert", it, it, "--overwrite", "--codec=zstd"),
        lambda: run("convert", it, it, "--overwrite", "--version", other) if kind == "image" else it,
        lambda: run("pyramid", image, "--levels", chance.randint(2, 3), "--scale=0.2"),
        lambda: run("correct", it, f"--flatfield=DAPI={flat}", "--dest", copy),
        lambda: run("correct", it, f"--flatfield=DAPI={flat}", "--in-place"),
        lambda: write(it, copy) and copy,
        lambda: (
            zm.write_image(zm.open_image(image).to_dask() + 1, image, overwrite=True, resume=copy.name) and it
        ),
        lambda: zm.write_labels(image / "labels/ids", image, "ids", chunks=5, overwrite=True) and it,
        lambda: zm.segment(lambda block: block > 50, it, copy.name, channel=0) and it,
        through_a_file,
        regions,
        repair,
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(int(os.environ.get("ZARRAMID_SEEDS", 6))))
@pytest.mark.parametrize("kind", ["image", "plate"])
def test_random_unknown_nodes_and_attributes_survive_every_command(kind, seed, tmp_path):
    store, chance = tmp_path / "first", random.Random(seed)
    extras = build(kind, store, ["0.4", "0.5", "0.6"][seed % 3], seed)
    assert extras.lacking_in(store) == [] and len(extras.lacking_in(tmp_path / "none")) == len(extras.checks)
    count = len(commands(kind, store, store, None, chance))
    for step, number in enumerate(chance.sample(range(count), count)):
        version = zm.open_image(store if kind == "image" else store / "B/02/0").version
        other = chance.choice([it for it in ("0.4", "0.5", "0.6") if it != version])
        store = commands(kind, store, tmp_path / f"copy{step}", other, chance)[number]()
        assert extras.lacking_in(store) == [], f"step {step}, command {number}"
    assert zm.verify(store).ok


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_unknown_nodes_and_attributes_survive_in_a_group_of_series(version, tmp_path, out):
    with tifffile.TiffWriter(tmp_path / "in.ome.tif") as file:
        for _ in range(2):
            file.write(PIXELS, metadata={"axes": "CYX"})
    cli("convert", tmp_path / "in.ome.tif", out, "--version", version)
    zm.write_labels(IDS, out / "1", "ids")
    extras = Extras(out, version)
    extras.image("1")
    for group in (".", "OME"):
        extras.attribute(group)
        extras.members(group)
    steps = [(out, "--overwrite", "--chunks=7"), ("a", "--version=0.6"), ("b.ozx",), ("c", "--version=0.4")]
    for dest, *flags in steps:
        cli("convert", out, out := tmp_path / dest, *flags)
        assert out.suffix == ".ozx" or extras.lacking_in(out) == []


def foreign(path, arrays, **more):
    """An image of version 0.4 that lists all `arrays` as its levels."""
    group = zarr.create_group(path, zarr_format=2)
    for name, pixels in arrays.items():
        group.create_array(name, data=pixels)
    steps = [{"type": "scale", "scale": [1, 1]}]
    datasets = [{"path": name, "coordinateTransformations": steps} for name in arrays]
    axes = [{"name": name, "type": "space"} for name in "yx"]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets, **more}]
    return group


REWRITES = {
    "pyramid": lambda it, _: cli("pyramid", it, "--levels=3") and it,
    "in place": lambda it, _: cli("convert", it, it, "--overwrite", "--levels=3") and it,
    "new version": lambda it, _: cli("convert", it, it, "--overwrite", "--version=0.5") and it,
    "new pixels": lambda it, _: zm.write_image(IDS + 1, it, overwrite=True) and it,
    "copy": lambda it, copy: cli("convert", it, copy) and copy,
}


@pytest.mark.slow
@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize(
    "other", [IDS + 7, IDS.astype("float32"), np.tile(IDS, 2)], ids=["same", "float", "larger"]
)
def test_a_listed_dataset_that_is_not_a_level_survives(other, rewrite, tmp_path, out):
    foreign(out, {"0": IDS, "deconvolved": other})
    result = REWRITES[rewrite](out, tmp_path / "copy")
    assert_same_bits(node(result)["deconvolved"][...], other)
    assert [it["path"] for it in ome(result)["multiscales"][1]["datasets"]] == ["deconvolved"]


@pytest.mark.slow
@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_second_multiscales_entry_survives(rewrite, tmp_path, out):
    group = foreign(out, {"0": IDS})
    (second,) = foreign(out / "smooth", {"0": IDS // 2}, name="smooth").attrs["multiscales"]
    second["datasets"][0]["path"] = "smooth/0"
    (out / "smooth/.zattrs").unlink()
    group.attrs["multiscales"] = [*group.attrs["multiscales"], second]
    result = REWRITES[rewrite](out, tmp_path / "copy")
    assert_same_bits(node(result)["smooth/0"][...], IDS // 2)
    kept = ome(result)["multiscales"][1]
    assert (kept["name"], kept["datasets"]) == ("smooth", second["datasets"]) and zm.verify(result).ok


@pytest.mark.slow
@pytest.mark.parametrize("rewrite", REWRITES)
def test_labels_that_are_not_listed_survive(rewrite, tmp_path, out):
    zm.write_image(IDS, out, labels={"ids": IDS * 2}, version="0.4")
    (out / "labels/.zattrs").write_text('{"labels": []}')
    result = REWRITES[rewrite](out, tmp_path / "copy")
    assert_same_bits(node(result)["labels/ids/0"][...], IDS * 2)


def test_channels_that_match_none_of_the_image_are_kept(tmp_path, out):
    channels = [{"label": name, "color": "FF0000"} for name in "abc"]
    foreign(out, {"0": IDS}).attrs["omero"] = {"channels": channels, "rdefs": {"model": "greyscale"}}
    cli("convert", out, tmp_path / "copy")
    omero = ome(tmp_path / "copy")["omero"]
    assert omero["unmatched_channels"] == channels and omero["rdefs"] == {"model": "greyscale"}


def leading_to(system, **transform):
    return {**transform, "input": {"name": "yx"}, "output": {"name": system}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "transforms",
    [
        [{"type": "affine", "affine": [[0.5, 0, 10], [0, 0.25, 20]]}],
        [leading_to("global", type="affine", affine=[[0.5, 0, 10], [0, 0.25, 20], [0, 0, 1]])],
        [
            leading_to("aligned", type="scale", scale=[6, 6]),
            leading_to("global", type="affine", affine=[[0.5, 0, 10], [0, 0.25, 20]]),
        ],
    ],
)
def test_coordinates_come_from_a_single_coordinate_system(transforms, tmp_path, out):
    foreign(out, {"0": IDS}, coordinateTransformations=transforms)
    cli("convert", out, tmp_path / "copy")
    cli("pyramid", out, "--levels=2")
    for image in map(zm.open_image, (out, tmp_path / "copy")):
        assert (image.scale, image.translation) == ((0.5, 0.25), (10, 20))
        assert ("aligned" in json.dumps(ome(image.path))) == (len(transforms) == 2)
