"""The code in the docs runs, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import ROOT, cli, noise
from microscopes import write_czi
from minio_server import KEY, SECRET
from yokogawa import FIELD, grid, make

PAGES = [ROOT / "README.md", ROOT / "bench/README.md", *sorted(ROOT.glob("docs/**/*.md"))]

#: What a page takes for granted, unless it has imports of its own.
GIVEN = """
import dask, dask.array as da, numpy as np, zarramid as zm

volume = np.load("volume.npy")
lazy = da.from_array(volume[0], chunks=16)
"""
#: For each page: what else its Python needs, and what holds after its code.
EXAMPLES = {
    "README.md": ("", "plane.shape == (300, 300)"),
    "docs/guides/cloud.md": (
        "import numpy as np",
        "image.levels[0].shards and public.shape == np.load('volume.npy').shape",
    ),
    "docs/guides/convert.md": ("", "(zm.open_image('stack.ozx')[...] == image[...]).all()"),
    "docs/guides/dask.md": (
        "model = lambda block: (block > 50).astype('uint8')",
        "list(image.labels) == ['bright']",
    ),
    "docs/guides/edit.md": ("", "image.name == 'embryo 4' and not image.labels"),
    "docs/guides/live.md": ("", "len(movie) == 10 and zm.verify(mosaic.path).ok"),
    "docs/guides/measure.md": (
        "",
        "len(image.tables['classes']) == len(large) > 0 and right.shape == (2, 40, 24)",
    ),
    "docs/guides/ome-zarr-py.md": ("", "(root['0'][...] == volume).all()"),
    "docs/guides/plates.md": (
        "",
        "field.shape == (2, 2, 24, 32) and open('B03.png') and len(zm.Table('nuclei.csv'))",
    ),
    "docs/guides/process.md": ("", "image.labels['nuclei'][...].any()"),
    "docs/guides/read.md": ("", "batch.shape == Batches('cells.ome.zarr')[3].shape == (32, 1, 16, 16)"),
    "docs/guides/resume.md": (
        "",
        "zm.open_image('out.ome.zarr').attrs['zarramid']['jobs'] == ['background']",
    ),
    "docs/guides/statistics.md": (
        "",
        "np.isclose(variance, np.var(level[...])) and counts.sum() == level[...].size",
    ),
    "docs/guides/tiles.md": (
        "",
        "image.shape == mirrored.shape == (40, 88) and (corner == image[:20, :20]).all()",
    ),
    "docs/guides/verify.md": ("", "report.ok"),
    "docs/guides/view.md": ("", "open('image.png', 'rb').read(4) == b'\\x89PNG'"),
    "docs/reference/command-line.md": None,
    "docs/reference/formats.md": None,
    "docs/reference/microscopes.md": None,
}
#: test_docs_tutorial.py runs this page.
TUTORIAL = "docs/tutorial.md"


def code(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(text):
    """The lines for a shell that use zarramid; the others install or build it."""
    lines = "".join(code(text, "sh")).splitlines()
    return [line for line in lines if re.match(r"(source <\()?zarramid ", line)]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with the files that the pages name."""
    folder, volume = tmp_path_factory.mktemp("inputs"), noise((4, 40, 48))
    np.save(folder / "volume.npy", volume)
    for name in ("stack.ome.tif", "stack.tif", "cells.tif", "mask.tif"):
        tifffile.imwrite(folder / name, volume, photometric="minisblack", metadata={"axes": "ZYX"})
    write_czi(folder / "scan.czi", [(volume[scene], {"S": scene}) for scene in range(2)])
    with h5py.File(folder / "scan.h5", "w") as file:
        file["volumes/raw"] = volume
    (folder / "night").mkdir()
    shutil.copy(folder / "scan.czi", folder / "night")
    (folder / "tiles").mkdir()
    for number in range(2):
        metadata = {
            "PhysicalSizeX": 0.5,
            "PhysicalSizeY": 0.5,
            "Plane": {"PositionX": 20 * number, "PositionXUnit": "µm"},
        }
        tifffile.imwrite(folder / f"tiles/{number}.ome.tif", volume[number], metadata=metadata)
    (folder / "planes").mkdir()
    for t, c, z in np.ndindex(2, 2, 2):
        tifffile.imwrite(folder / f"planes/img_t{t}_c{c}_z{z}.tif", volume[z])
    for name in ("dapi.png", "gfp.png"):
        (folder / name).write_bytes(imagecodecs.png_encode(noise(FIELD) + 900))
    make(folder / "measurement", grid())
    zm.write_image(volume[:2], folder / "image.ome.zarr", axes="cyx", channels=["DAPI", "GFP"])
    return folder


def on_our_server(text, bucket, folder):
    """The page with its addresses on loopback, and the variables that hold its profile."""
    public = f"{bucket.name}/cells.ome.zarr"
    zm.write_image(folder / "volume.npy", f"s3://{public}", axes="zyx", **bucket.options)
    bucket.open_to_all("s3:GetObject")
    for named, own in {
        "https://minio.example.org": bucket.endpoint,
        "https://data.example.org": f"{bucket.endpoint}/{bucket.name}",
        "s3://scans/": f"s3://{bucket.name}/",
        "s3://open-data/": f"s3://{bucket.name}/",
        '"anonymous": True': f'"anonymous": True, "endpoint": "{bucket.endpoint}"',
    }.items():
        text = text.replace(named, own)
    assert not any("https://" in example for example in code(text, r"\w+"))
    (folder / "keys").write_text(f"[lab]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n")
    return text, {"AWS_SHARED_CREDENTIALS_FILE": str(folder / "keys"), "AWS_ENDPOINT_URL": bucket.endpoint}


def run_command(line, **popen):
    if line.split()[1] not in ("serve", "view"):
        subprocess.run(["bash", "-c", line], check=True, **popen)
        return
    with subprocess.Popen(
        ["bash", "-c", f"exec {line}"], stdout=subprocess.PIPE, text=True, **popen
    ) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            urllib.request.urlopen(url if line.split()[1] == "view" else f"{url}/zarr.json").close()
        finally:
            server.terminate()


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_code_of_a_page_runs(name, inputs, tmp_path, request):
    text = (ROOT / name).read_text()
    folder, variables = shutil.copytree(inputs, tmp_path / "work"), {}
    if name == "docs/guides/cloud.md":
        text, variables = on_our_server(text, request.getfixturevalue("bucket"), folder)
    elif name == "docs/guides/view.md":
        zm.write_plate(folder / "measurement", folder / "plate.ome.zarr")
    elif name in ("docs/guides/read.md", "docs/guides/statistics.md"):
        shutil.copytree(folder / "image.ome.zarr", folder / "cells.ome.zarr")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    popen = {"cwd": folder, "env": os.environ | variables | {"PATH": path}}

    for line in commands(text):
        run_command(line, **popen)
    if EXAMPLES[name]:
        needs, outcome = EXAMPLES[name]
        given = "" if "import zarramid as zm" in text else GIVEN
        script = "\n".join([given, needs, *code(text, "python"), f"assert {outcome}"])
        subprocess.run([sys.executable, "-c", script], check=True, **popen)


def test_every_page_with_code_is_run():
    texts = {page.relative_to(ROOT).as_posix(): page.read_text() for page in PAGES}
    assert {name for name, text in texts.items() if code(text, "python") or commands(text)} == {
        *EXAMPLES,
        TUTORIAL,
    }


def test_the_python_reference_has_each_public_name_once():
    page = (ROOT / "docs/reference/api.md").read_text()
    assert sorted(re.findall(r"^::: zarramid\.(\w+)$", page, re.MULTILINE)) == sorted(zm.__all__)


def test_every_name_command_and_flag_is_documented():
    docs = "".join(page.read_text() for page in PAGES)
    words = set(re.findall(r"[\w-]+", docs))
    assert set(zm.__all__) - words == set()
    for command in re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.MULTILINE):
        if command != "help":
            assert f"zarramid {command}" in docs
            flags = re.findall(r"^ +(?:-\w, )?--([\w-]+)", cli(command, "--help").stdout, re.MULTILINE)
            assert [it for it in flags if not {f"--{it}", it.replace("-", "_")} & words] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
