"""Other libraries read and validate zarramid's output."""

import json

import jsonschema
import ngff_zarr
import numpy as np
import ome_zarr.io
import ome_zarr.reader
import ome_zarr_models.v04
import ome_zarr_models.v05
import pytest
import referencing
import tensorstore
import zarr

import model
import zarramid as zm
from helpers import assert_levels, assert_same_bits, noise

PIXELS, IDS = noise((2, 3, 37, 35)), noise((3, 37, 35), "uint32", seed=1) % 6
LEVELS = model.pyramid(PIXELS, (1, 1, 2, 2), 3)
LABEL_LEVELS = model.pyramid(IDS, (1, 2, 2), 3, "mode_nonzero")
FORMS = {
    "0.4": {"version": "0.4"},
    "0.5": {},
    "0.6": {"version": "0.6"},
    "0.5 sharded": {"shards": (1, 2, 32, 32)},
}


@pytest.fixture(scope="module", params=FORMS)
def image(request, tmp_path_factory):
    options = dict(
        axes="czyx", scale=(1, 9, 0.5, 0.5), units="um", channels=["a", "b"], levels=3, chunks=(1, 1, 16, 16)
    )
    image = zm.write_image(
        PIXELS, tmp_path_factory.mktemp("clients") / "image.ome.zarr", **options, **FORMS[request.param]
    )
    zm.write_labels(IDS, image, "plain")
    zm.write_labels(IDS, image, "colored", colors={1: (255, 0, 0, 128)}, properties={1: {"kind": "cell"}})
    return image


def by_tensorstore(path, version):
    spec = {
        "driver": "zarr" if version == "0.4" else "zarr3",
        "kvstore": {"driver": "file", "path": str(path)},
    }
    return tensorstore.open(spec).result().read().result()


@pytest.mark.slow
def test_zarr_python(image):
    assert_levels(image.path, LEVELS)
    assert_levels(f"{image.path}/labels/plain", LABEL_LEVELS)


def test_tensorstore(image):
    for number, expected in enumerate(LEVELS):
        assert_same_bits(by_tensorstore(f"{image.path}/{number}", image.version), expected)


@pytest.mark.slow
def test_ome_zarr_py(image):
    if image.version == "0.6":
        pytest.skip("ome-zarr-py does not read 0.6")
    first, *others = ome_zarr.reader.Reader(ome_zarr.io.parse_url(image.path))()
    assert first.metadata["channel_names"] == ["a", "b"]
    labels = [node for node in others if node.data]
    assert len(labels) == 2
    for node, levels in [(first, LEVELS), *((node, LABEL_LEVELS) for node in labels)]:
        for level, expected in zip(node.data, levels, strict=True):
            assert_same_bits(level.compute(), expected)


def test_ngff_zarr(image):
    scales = ngff_zarr.from_ngff_zarr(image.path, validate=True)
    for level, expected in zip(scales.images, LEVELS, strict=True):
        assert_same_bits(np.asarray(level.data), expected)
    assert (scales.images[2].scale["x"], scales.images[2].translation["x"]) == (2, 0.75)


def test_ome_zarr_models(image):
    if image.version == "0.6":
        pytest.skip("ome-zarr-models has only a draft of 0.6")
    models = ome_zarr_models.v04 if image.version == "0.4" else ome_zarr_models.v05
    group = zarr.open_group(image.path, mode="r")
    assert models.Image.from_zarr(group).labels is not None
    for name in ("plain", "colored"):
        models.ImageLabel.from_zarr(group[f"labels/{name}"])


def test_the_official_schemas(image, data):
    # The final schemas of 0.6 are those of its candidate, but for the version.
    folder = data / "ngff-spec" / image.version.replace("0.6", "0.6rc0") / "schemas"
    schemas = {
        path.stem: json.loads(path.read_text().replace('"0.6rc0"', '"0.6"')) for path in folder.iterdir()
    }
    dialect = referencing.jsonschema.DRAFT202012
    registry = referencing.Registry().with_resources(
        (s["$id"], dialect.create_resource(s)) for s in schemas.values()
    )

    def is_valid(path, schema):
        attributes = zarr.open_group(image.path, path=path, mode="r").attrs.asdict()
        return jsonschema.Draft202012Validator(schemas[schema], registry=registry).is_valid(attributes)

    for path in ("", "labels/plain", "labels/colored"):
        assert is_valid(path, "image") and is_valid(path, "strict_image")
    assert is_valid("labels/plain", "label") and is_valid("labels/colored", "strict_label")
    assert not is_valid("labels/plain", "strict_label")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize(
    ("codec", "shuffle"),
    [
        *((codec, None) for codec in ("zstd", "zstd:-3", "gzip:1", "none", "blosc-lz4:0", "blosc-zstd:5")),
        *((codec, shuffle) for codec in ("blosc-zstd", "blosc-lz4") for shuffle in ("byte", "bit", "none")),
    ],
)
def test_every_codec(codec, shuffle, version, out):
    # Chunks of more than one blosc block, with a shorter one at the end.
    pixels = (noise((400, 1000), "uint32") * 300).astype("uint32")
    zm.write_image(pixels, out, codec=codec, shuffle=shuffle, version=version, chunks=(301, 333), levels=1)
    assert_levels(out, [pixels])
    assert_same_bits(by_tensorstore(out / "0", version), pixels)
    assert_same_bits(zm.open_image(out)[...], pixels)
