"""Chains of lazy steps: each block of each step is computed once."""

import pickle
import random
import re
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import zarramid as zm
from helpers import noise
from lazy import Counted

PIXELS = noise((64, 64), "uint16")


class Logged:
    """A block function that notes each call in a file, from any process."""

    def __init__(self, log, halo=0, fails_at=None):
        self.log, self.halo, self.fails_at = Path(log), halo, fails_at

    def compute(self, *arrays):
        size = [1] * (arrays[0].ndim - 2) + [2 * self.halo + 1] * 2
        filtered = ndimage.maximum_filter(arrays[0], size, mode="constant") // 2 + 1
        return filtered ^ arrays[-1] if arrays[1:] else filtered

    def __call__(self, *arrays, block):
        if block.number == self.fails_at:
            raise LookupError
        with open(self.log, "a") as file:
            file.write(f"{block.number}\n")
        return self.compute(*arrays)

    def take_calls(self):
        calls = Counter(map(int, self.log.read_text().split())) if self.log.exists() else Counter()
        self.log.unlink(missing_ok=True)
        return calls


class Node:
    """A lazy image, its pixels, and a function that notes in `needed` which blocks a mask of pixels needs."""

    def __init__(self, lazy, pixels, need=lambda mask: None):
        self.lazy, self.pixels, self.need = lazy, pixels, need


def draw_map(draw, nodes, log, needed):
    source = draw.choice(nodes[-2:])
    shape, halo = source.pixels.shape, draw.choice([0, 1, 2, 5])
    alike = [
        it
        for it in nodes
        if (it.pixels.shape, it.lazy.scale, it.lazy.translation)
        == (shape, source.lazy.scale, source.lazy.translation)
    ]
    sources = [source, *draw.sample(alike, draw.randint(0, 1))]
    blocks = [draw.randint(max(1, length // 3), length) for length in shape]
    function, halos = Logged(log, halo), [0] * (len(shape) - 2) + [halo] * 2
    numbers = needed[function] = set()
    grid = list(np.ndindex(*(-(-length // block) for length, block in zip(shape, blocks, strict=True))))

    def need(mask):
        inputs = np.zeros(shape, bool)
        for number, index in enumerate(grid):
            spans = [(at * block, (at + 1) * block) for at, block in zip(index, blocks, strict=True)]
            if number not in numbers and mask[tuple(slice(*span) for span in spans)].any():
                numbers.add(number)
                inputs[tuple(slice(max(0, a - h), b + h) for (a, b), h in zip(spans, halos, strict=True))] = (
                    True
                )
        for own in sources:
            own.need(inputs)

    lazy = zm.map_blocks(function, *(own.lazy for own in sources), blocks=blocks, halo=halos)
    return Node(lazy, function.compute(*(own.pixels for own in sources)), need)


def draw_select(draw, nodes, *_):
    source = nodes[-1]
    at = draw.randrange(source.pixels.ndim)
    name, length = source.lazy.axes[at], source.pixels.shape[at]
    start = draw.randrange(length // 2 + 1) % length
    choices = [slice(start, draw.randint(max(start + 1, length // 2), length), draw.choice([1, 1, 2, 3]))]
    part = draw.choice(choices + ([start, draw.choices(range(length), k=3)] if name in "tcz" else []))
    key = (slice(None),) * at + (part,)

    def need(mask):
        inputs = np.zeros(source.pixels.shape, bool)
        np.logical_or.at(inputs, key, mask)
        source.need(inputs)

    return Node(zm.select(source.lazy, **{name: part}), source.pixels[key], need)


def draw_project(draw, nodes, *others):
    source, method = nodes[-1], draw.choice(["max", "min", "mean"])
    if source.pixels.ndim == 2:
        return draw_map(draw, nodes, *others)
    pixels = np.round(getattr(source.pixels, method)(axis=0)).astype("uint16")
    lazy = zm.project(source.lazy, source.lazy.axes[0], method)
    return Node(lazy, pixels, lambda mask: source.need(np.broadcast_to(mask, source.pixels.shape)))


def draw_concat(draw, nodes, *others):
    first = nodes[-1]
    second, name = draw_map(draw, [first], *others), draw.choice("czx")
    lazy, is_new = zm.concat([first.lazy, second.lazy], name), name not in first.lazy.axes
    at = lazy.axes.index(name)

    def need(mask):
        for own, half in zip([first, second], np.split(mask, 2, at), strict=True):
            own.need(half.reshape(first.pixels.shape))

    return Node(lazy, (np.stack if is_new else np.concatenate)([first.pixels, second.pixels], at), need)


def draw_chain(draw, folder):
    pixels = noise((2, draw.randint(2, 5), draw.randint(12, 30), draw.randint(12, 30)), "uint16")
    chunks = (1, draw.randint(1, 3), draw.randint(5, 20), draw.randint(5, 20))
    counted, kind = Counted(pixels, chunks, folder), draw.choice(["numpy", "zarr", "dask"])
    source = {"numpy": pixels, "dask": counted.array}.get(kind)
    if source is None:
        source = zm.write_image(pixels, folder / "source", axes="czyx", chunks=chunks, levels=1)
    nodes, needed = [Node(zm.select(source, axes="czyx"), pixels)], {}
    for number in range(draw.randint(2, 5)):
        step = draw.choice([draw_map, draw_map, draw_map, draw_select, draw_project, draw_concat])
        nodes.append(step(draw, nodes, folder / f"log-{number}", needed))
    return nodes, needed, counted


def check_random_chain(seed, folder, scheduler):
    draw = random.Random(seed)
    nodes, needed, counted = draw_chain(draw, folder)
    image, labels = nodes[-1], {}
    for name in ["a", "b"][: draw.randint(0, 2)]:
        own = draw_map(draw, [image], folder / f"log-{name}", needed) if draw.random() < 0.7 else image
        if "c" in own.lazy.axes:
            mask = np.zeros(own.pixels.shape, bool)
            mask[0] = True
            own = Node(zm.select(own.lazy, c=0), own.pixels[0], lambda _, own=own, mask=mask: own.need(mask))
        labels[name] = own
    for own in (image, *labels.values()):
        own.need(np.ones(own.pixels.shape, bool))

    written = zm.write_image(
        image.lazy,
        folder / "out",
        labels={name: own.lazy for name, own in labels.items()},
        chunks={"y": draw.randint(4, 16), "x": draw.randint(4, 16)},
        levels=draw.randint(1, 2),
        threads=draw.randint(1, 4),
        memory=draw.choice(["600KiB", "1MiB", None]),
        scheduler=scheduler,
    )
    np.testing.assert_array_equal(written[...], image.pixels)
    for name, own in labels.items():
        np.testing.assert_array_equal(written.labels[name][...], own.pixels)
    for function, numbers in needed.items():
        assert function.take_calls() == Counter(numbers)
    assert set(counted.calls.values()) <= {1}
    return image, needed


@pytest.mark.filterwarnings("ignore:.*not evenly spaced")
@pytest.mark.parametrize("seed", range(80))
def test_a_random_chain_equals_numpy_and_computes_just_its_blocks(seed, tmp_path):
    image, needed = check_random_chain(seed, tmp_path, [None, None, None, "threads", "synchronous"][seed % 5])
    np.testing.assert_array_equal(image.lazy[..., 1::2, :-1], image.pixels[..., 1::2, :-1])
    assert all(set(function.take_calls().values()) <= {1} for function in needed)


@pytest.mark.filterwarnings("ignore:.*not evenly spaced")
def test_so_does_one_on_any_scheduler(scheduler, tmp_path):
    for seed in range(100, 102 if scheduler == "processes" else 106):
        (tmp_path / str(seed)).mkdir()
        check_random_chain(seed, tmp_path / str(seed), scheduler)


def two_halos(tmp_path, source=PIXELS, fails_at=None):
    first, second = Logged(tmp_path / "first", 2), Logged(tmp_path / "second", 3, fails_at)
    inner = zm.map_blocks(first, source, blocks=8, halo=2)
    return first, second, inner, zm.map_blocks(second, inner, blocks=8, halo=3)


def test_a_dask_source_under_a_halo_is_computed_once(tmp_path, out):
    source = Counted(PIXELS, ((30, 1, 0, 33), 9), tmp_path)
    first, second, _, outer = two_halos(tmp_path, source.array)
    expected = second.compute(first.compute(PIXELS))
    np.testing.assert_array_equal(zm.write_image(outer, out)[...], expected)
    assert sorted(source.calls.values()) == [1] * 24
    np.testing.assert_array_equal(outer[...], expected)
    assert sorted(source.calls.values()) == [2] * 24


def test_to_dask_computes_only_what_a_slice_needs(tmp_path):
    first, second, _, outer = two_halos(tmp_path)
    np.testing.assert_array_equal(outer.to_dask()[:8, :8], second.compute(first.compute(PIXELS))[:8, :8])
    assert (first.take_calls(), second.take_calls()) == (Counter([0, 1, 8, 9]), Counter([0]))


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_a_resume_computes_only_what_the_missing_output_needs(scheduler, tmp_path, out):
    first, second, inner, outer = two_halos(tmp_path, fails_at=40)
    options = {"labels": {"ids": outer}, "chunks": 8, "levels": 1, "threads": 1, "scheduler": scheduler}
    with pytest.raises(LookupError):
        zm.write_image(inner, out, resume="job", **options)
    done = set(second.take_calls())
    # The labels are written along with the image, and not after it.
    assert len(done) > 20
    assert len(first.take_calls()) < 64

    second.fails_at = None
    image = zm.write_image(inner, out, resume="job", **options)
    missing = np.ones(64, bool)
    missing[list(done)] = False
    assert second.take_calls() == Counter(np.flatnonzero(missing))
    assert first.take_calls() == Counter(np.flatnonzero(ndimage.maximum_filter(missing.reshape(8, 8), 3)))
    np.testing.assert_array_equal(image.labels["ids"][...], second.compute(image[...]))


def test_what_waits_beyond_the_budget_goes_to_temp_dir(tmp_path, out):
    def spy(block):
        links = [path.readlink() for path in Path("/proc/self/fd").iterdir() if path.exists()]
        spilled.append(any(link.parent == tmp_path / "spill" for link in links))
        return block

    if not Path("/proc/self/fd").exists():
        pytest.skip("open files are listed only on Linux")
    (tmp_path / "spill").mkdir()
    pixels, spilled = noise((512, 8192), "uint16"), []
    rows = zm.map_blocks(np.negative, pixels, blocks=(16, -1))
    columns = zm.map_blocks(spy, rows, blocks=(-1, 256))
    zm.write_image(columns, out, chunks=256, levels=1, memory="8MiB", temp_dir=tmp_path / "spill", threads=1)
    assert any(spilled)
    np.testing.assert_array_equal(zm.open_image(out)[...], -pixels)


def test_all_threads_share_the_planes_of_a_single_stack():
    both, stack = threading.Barrier(2, timeout=30), noise((4, 512, 512), "float32")
    planes = zm.map_blocks(
        lambda block: (both.wait(), block)[1], zm.select(stack, axes="zyx"), blocks=(1, -1, -1)
    )
    np.testing.assert_array_equal(zm.project(planes, "z", "sum")[...], stack.sum(0, dtype="float64"))


def test_a_thread_that_waits_for_a_projection_helps_with_it():
    both, stack = threading.Barrier(2, timeout=30), noise((4, 512, 512), "float32")
    planes = zm.map_blocks(
        lambda block: (both.wait(), block)[1], zm.select(stack, axes="zyx"), blocks=(1, -1, -1)
    )
    halves = zm.map_blocks(np.negative, zm.project(planes), blocks=(256, -1))
    np.testing.assert_array_equal(halves[...], -stack.max(0))


def test_a_resume_keeps_most_of_a_projection_after_a_halo(tmp_path, out):
    function = Logged(tmp_path / "log", halo=1, fails_at=511)
    stack = zm.select(noise((2, 128, 128), "uint16"), axes="zyx")
    lazy = zm.project(zm.map_blocks(function, stack, blocks=(1, 8, 8), halo=(0, 1, 1)))
    with pytest.raises(LookupError):
        zm.write_image(lazy, out, chunks=8, shards=None, levels=1, threads=1)
    function.fails_at = None
    function.take_calls()
    zm.write_image(lazy, out, chunks=8, shards=None, levels=1, resume=True)
    assert function.take_calls().total() <= 2 * (16 + 2)


def test_a_function_may_keep_its_blocks():
    kept = []
    zm.map_blocks(lambda block: kept.append(block[1:]) or block, PIXELS, blocks=(8, -1))[...]
    assert sorted(it.tobytes() for it in kept) == sorted(it[1:].tobytes() for it in np.split(PIXELS, 8))


def test_many_branches_take_no_time_to_check():
    lazy = zm.select(PIXELS)
    for _ in range(60):
        lazy = zm.map_blocks(np.maximum, lazy, lazy)
    np.testing.assert_array_equal(lazy[...], PIXELS)


def test_no_call_starts_after_another_has_failed_under_dask(out):
    calls = []

    def function(pixels):
        calls.append(time.sleep(0.2))
        if len(calls) == 1:
            raise LookupError
        return pixels

    lazy = zm.map_blocks(function, PIXELS, blocks=8, concurrency=1)
    with pytest.raises(LookupError):
        zm.write_image(lazy, out, scheduler="threads", threads=6)
    time.sleep(0.7)
    assert len(calls) <= 2


def test_a_chain_has_a_limit_on_its_length(out):
    lazy = zm.select(PIXELS[:16, :16])
    for _ in range(99):
        lazy = zm.map_blocks(np.invert, lazy, blocks=8, halo=1)
    np.testing.assert_array_equal(
        zm.write_image(pickle.loads(pickle.dumps(lazy)), out)[...], ~PIXELS[:16, :16]
    )
    with pytest.raises(ValueError, match="at most 100 lazy steps"):
        zm.select(lazy)


def test_an_error_names_its_block(scheduler, tmp_path, out):
    *_, outer = two_halos(tmp_path, fails_at=10)
    with pytest.raises(LookupError, match=r"Logged failed on block 10, at \[8:16, 16:24\]"):
        zm.write_image(outer, out, scheduler=scheduler)


def test_a_notebook_shows_the_steps_and_one_block(tmp_path):
    function = Logged(tmp_path / "log")
    image = zm.write_image(
        noise((2, 3, 64, 64), "uint16"), tmp_path / "in", axes="czyx", channels=["<b>", "GFP"]
    )
    lazy = zm.map_blocks(function, zm.project(zm.select(image, c="<b>", z=slice(1, None))), blocks=16)
    html = lazy._repr_html_()
    assert "<li><code>select(c=&apos;&lt;b&gt;&apos;, z=1:)</code></li><li><code>project(" in html
    assert all(text in html for text in ["map_blocks(Logged", "64 × 64", "data:image/png", "[32:48, 32:48]"])  # noqa: RUF001
    assert function.take_calls() == Counter([10])
    function.fails_at = 10
    assert re.search(r"the block at \[32:48, 32:48\]: .*LookupError", lazy._repr_html_())


def test_a_notebook_starts_no_long_work(tmp_path):
    function = Logged(tmp_path / "log")
    planes = zm.map_blocks(function, zm.select(noise((60, 8, 8), "uint16"), axes="zyx"), blocks=(1, 8, 8))
    assert "too much work" in zm.project(planes)._repr_html_()
    assert not function.take_calls()


def test_an_error_names_its_image(tmp_path, out):
    lazy = zm.map_blocks(Logged(tmp_path / "log", fails_at=0), zm.write_image(PIXELS, tmp_path / "well"))
    with pytest.raises(LookupError, match=r"in .*well"):
        zm.write_image(lazy, out)
