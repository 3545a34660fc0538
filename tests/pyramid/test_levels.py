"""The pixels and coordinates of every level."""

import numpy as np
import pytest

import model
import zarramid as zm
from helpers import DTYPES, assert_levels, files, noise, ome, stored_levels

PAIRS = [
    (t, m) for t in DTYPES for m in model.METHODS if not (t.startswith("float") and m.startswith("mode"))
]


def awkward_pixels(rng, shape, dtype):
    """Values from all over the type's range, mixed with its extremes and with ties."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        special = [
            0.0,
            -0.0,
            1.0,
            limits.max,
            limits.min,
            limits.smallest_subnormal,
            np.inf,
            -np.inf,
            -np.nan,
        ]
        anything = (rng.normal(size=shape) * 10.0 ** rng.integers(-3, 4, shape)).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        special = [0, 0, 1, 2, limits.max, limits.max - 1, limits.min, limits.min + 1]
        anything = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(
        rng.random(shape) < rng.choice([0.02, 0.5, 1]), rng.choice(np.array(special, dtype), shape), anything
    )


def check_random_case(pyramid, seed, dtype, method, folder, monkeypatch):
    rng = np.random.default_rng([seed, PAIRS.index((dtype, method))])
    axes = ["yx", "zyx", "czyx", "tczyx", "tyx"][rng.integers(5)]
    # Half the cases halve long rows, which is what the vector kernels do.
    halves = seed % 2 == 0
    shape = [
        *rng.integers(1, 4, len(axes) - 2),
        rng.integers(1, 12),
        rng.integers(70, 150) if halves else rng.integers(1, 40),
    ]
    factors = [
        1 if a == "c" else 2 if halves and a in "yx" else rng.integers(1, 3 if halves else 6) for a in axes
    ]
    chunks = [rng.integers(max(1, n // 3), n + 3) for n in shape]
    version = "0.4" if rng.random() < 0.2 else "0.5"
    shards = [c * rng.integers(1, 4) for c in chunks] if version == "0.5" and rng.random() < 0.5 else None
    levels = rng.integers(2, 5)
    codec = rng.choice(["blosc-zstd", "blosc-lz4", "zstd", "gzip", "none"])
    options = dict(
        axes=axes,
        factors=factors,
        chunks=chunks,
        shards=shards,
        levels=levels,
        method=method,
        version=version,
        codec=codec,
    )
    pixels = awkward_pixels(rng, shape, dtype)

    zm.write_image(pixels, folder / "best", threads=rng.integers(2, 5), **options)
    with np.errstate(over="ignore"):
        assert_levels(folder / "best", pyramid(pixels, factors, levels, method))
    with monkeypatch.context() as patch:
        patch.setenv("ZARRAMID_SIMD", "portable")
        zm.write_image(pixels, folder / "portable", threads=1, **options)
    assert files(folder / "portable") == files(folder / "best")


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "method"), PAIRS)
def test_random_cases_match_the_model(dtype, method, tmp_path, monkeypatch):
    for seed in range(2):
        check_random_case(model.pyramid, seed, dtype, method, tmp_path / str(seed), monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "method"), PAIRS)
def test_random_cases_match_the_reference(dtype, method, reference, tmp_path, monkeypatch):
    for seed in range(2, 8):
        check_random_case(reference, seed, dtype, method, tmp_path / str(seed), monkeypatch)


@pytest.mark.parametrize(("value", "dtype"), [(1, "uint8"), (65535, "uint16"), (-128, "int8")])
@pytest.mark.parametrize("method", model.METHODS)
def test_constants_stay_constant(value, dtype, method, out):
    zm.write_image(np.full((9, 9), value, dtype), out, levels=5, method=method)
    assert_levels(out, [np.full((n, n), value, dtype) for n in (9, 5, 3, 2, 1)])


@pytest.mark.parametrize("method", model.METHODS)
def test_ids_above_2_to_the_53_survive(method, out):
    ids = np.array([[2**53 + 1, 2**64 - 1]], "uint64")
    zm.write_image(ids.repeat(2, 0).repeat(2, 1), out, levels=2, method=method)
    assert stored_levels(out)[1][...].tolist() == ids.tolist()


def test_an_odd_z_never_bleeds_into_the_next_channel(out):
    pixels = np.stack([np.full((3, 4, 4), 10, "uint8"), np.full((3, 4, 4), 200, "uint8")])
    zm.write_image(pixels, out, axes="czyx", factors={"z": 2, "y": 2, "x": 2}, levels=2, chunks=(2, 3, 4, 4))
    assert_levels(out, [pixels, pixels[:, :2, :2, :2]])


def transformations(path, kind):
    datasets = ome(path)["multiscales"][0]["datasets"]
    return [next(t[kind] for t in d["coordinateTransformations"] if t["type"] == kind) for d in datasets]


def test_translation_follows_the_pixel_centres(out):
    zm.write_image(noise((2, 8, 8)), out, axes="tyx", scale=(3, 0.5, 0.5), translation=(7, 10, 10), levels=3)
    assert transformations(out, "translation") == [[7, 10, 10], [7, 10.25, 10.25], [7, 10.75, 10.75]]
    assert transformations(out, "scale") == [[3, 0.5, 0.5], [3, 1, 1], [3, 2, 2]]


def test_nearest_does_not_move(out):
    zm.write_image(noise((8, 8)), out, scale=0.5, translation=10, levels=3, method="nearest")
    assert transformations(out, "translation") == [[10, 10]] * 3


def test_an_axis_of_length_one_stops(out):
    image = zm.write_image(noise((2, 8)), out, levels=4)
    assert [level.scale for level in image.levels] == [(1, 1), (2, 2), (2, 4), (2, 8)]


@pytest.mark.parametrize(("scale", "units"), [((4, 1, 1), "µm"), ((0.004, 1000, 1), ["mm", "nm", "micron"])])
def test_z_is_halved_once_it_is_as_fine(scale, units, out):
    image = zm.write_image(noise((8, 32, 32)), out, axes="zyx", scale=scale, units=units, levels=4)
    assert [level.shape for level in image.levels[1:]] == [(8, 16, 16), (8, 8, 8), (4, 4, 4)]


def test_z_without_a_unit_is_left_alone(out):
    assert zm.write_image(noise((8, 8, 8)), out, axes="zyx", levels=2).levels[1].shape == (8, 4, 4)


def test_a_list_of_factors_sets_the_levels_and_is_recorded(out):
    pixels = noise((4, 12, 12))
    zm.write_image(pixels, out, axes="zyx", factors=[{"y": 3, "x": 3}, {"z": 2, "x": 4}], method="max")
    first = model.reduce(pixels, (1, 3, 3), "max")
    assert_levels(out, [pixels, first, model.reduce(first, (2, 1, 4), "max")])
    entry = ome(out)["multiscales"][0]
    factors = [{"z": 1, "y": 3, "x": 3}, {"z": 2, "y": 1, "x": 4}]
    assert entry["type"] == "max"
    assert entry["metadata"] == {"method": "zarramid", "kwargs": {"method": "max", "factors": factors}}


@pytest.mark.parametrize(
    ("shape", "options", "last"),
    [
        ((256, 256), {}, (256, 256)),
        ((257, 10), {}, (129, 5)),
        ((200, 200), {"chunks": 64}, (50, 50)),
        ((900, 900), {"factors": {"x": 3}}, (900, 100)),
    ],
)
def test_default_levels_end_at_a_thumbnail(shape, options, last, out):
    assert zm.write_image(np.zeros(shape, "uint8"), out, **options).levels[-1].shape == last
