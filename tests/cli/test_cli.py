"""The command line."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import ROOT, cli, command, files, noise

PIXELS = noise((2, 4, 40, 40))


@pytest.fixture
def npy(tmp_path):
    np.save(tmp_path / "in.npy", PIXELS)
    return tmp_path / "in.npy"


def test_every_flag_means_what_its_keyword_does(npy, tmp_path):
    flags = """--axes czyx --scale z=2,y=0.5,x=0.5 --translation 0,-1,-2,3 --units um --name cells
        --channels DAPI:blue,GFP::5:50 --attrs {"a":1} --factors 2 --factors z=2,x=3 --method max
        --chunks 1,1,16,16 --shards y=32,x=-1 --codec blosc-lz4:3 --shuffle bit --fill-value 7 --version 0.5
        --sync --memory 64MiB --threads 2"""
    result = cli("convert", npy, tmp_path / "a", *flags.split(), "--temp-dir", tmp_path)
    zm.write_image(
        PIXELS,
        tmp_path / "b",
        axes="czyx",
        scale=(1, 2, 0.5, 0.5),
        translation=(0, -1, -2, 3),
        units="um",
        name="cells",
        channels=[zm.Channel("DAPI", "0000FF"), zm.Channel("GFP", window=(5, 50))],
        attrs={"a": 1},
        factors=[{"y": 2, "x": 2}, {"z": 2, "x": 3}],
        method="max",
        chunks=(1, 1, 16, 16),
        shards=(1, 1, 32, 48),
        codec="blosc-lz4:3",
        shuffle="bit",
        fill_value=7,
    )
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert result.stdout == ""
    assert "2 x 4 x 40 x 40 czyx uint16, 3 levels" in result.stderr


def test_quiet_says_nothing(npy, out):
    assert cli("convert", npy, out, "--axes", "czyx", "-q").stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [["--nonsense"], ["--codec", "lzma"], ["--chunks", "y=1,2"], ["--axes", "yx"], []]
)
def test_wrong_usage_exits_with_2(flags, npy, out):
    assert "error" in cli("convert", npy, out, *flags, code=2).stderr
    assert not out.exists()


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["convert"], ["pyramid"], ["info"]])
def test_help_has_examples(words):
    assert "Examples:" in cli(*words, "--help").stdout


@pytest.mark.slow
def test_info(npy, out):
    zm.write_image(
        PIXELS, out, axes="czyx", channels=["\x1b[31m", "b"], levels=2, scale=0.5, labels={"ids": PIXELS[0]}
    )
    facts = json.loads(cli("info", out, "--json").stdout)
    assert (facts["axes"], facts["dtype"], facts["version"], facts["labels"]) == (
        "czyx",
        "uint16",
        "0.5",
        ["ids"],
    )
    assert [(level["shape"][-1], level["scale"][-1]) for level in facts["levels"]] == [(40, 0.5), (20, 1)]
    text = cli("info", out).stdout
    assert "2 x 4 x 20 x 20" in text and "blosc-zstd:1" in text and "\x1b" not in text
    assert "Zarr v3 array" in cli("info", out / "1").stdout
    assert "2 x 4 x 40 x 40 uint16" in cli("info", npy).stdout
    assert "Check the path" in cli("info", out / "nothing", code=1).stderr


def test_a_result_that_cannot_be_printed_is_a_failure(npy):
    with open("/dev/full", "w") as full:
        assert subprocess.run(command("info", npy, "--json"), stdout=full).returncode == 1


@pytest.mark.slow
def test_the_readmes_sample(tmp_path, out):
    subprocess.run([sys.executable, ROOT / "scripts/make_sample.py"], cwd=tmp_path, check=True)
    cli("convert", tmp_path / "sample.ome.tif", out)
    image = zm.open_image(out)
    assert (image.shape, image.scale, len(image.levels)) == ((2, 5, 400, 600), (1, 2, 0.325, 0.325), 3)
    assert [(channel.name, channel.color) for channel in image.channels] == [
        ("nuclei", "00FFFF"),
        ("membranes", "FF00FF"),
    ]


@pytest.mark.slow
def test_bash_completes_commands_and_flags():
    def completions(*words):
        ask = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}"
        script = f'{source}\n{ask}; _zarramid zarramid {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash"], input=script, text=True).split()

    source = cli("completions", "bash").stdout
    assert completions("zarramid", "ver") == ["verify"]
    assert completions("zarramid", "convert", "--sh") == ["--shards", "--shuffle"]
    assert completions("zarramid", "convert", "--codec", "bl") == ["blosc-zstd", "blosc-lz4"]
    for flag in ("--method", "--codec", "--shuffle", "--version", "--children"):
        first, *others = completions("zarramid", "convert", flag, "''")
        for value in (first, *others):
            # With a valid value, the command fails later, on the missing source.
            assert "absent.npy" in cli("convert", "absent.npy", "never", flag, value, code=1).stderr
        assert others


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell", "elvish"])
def test_other_shells_get_completions(shell):
    script = cli("completions", shell).stdout
    assert "flatfield" in script and "\\u00" not in script


@pytest.mark.slow
def test_the_package_needs_only_numpy_to_start():
    script = (
        "import sys, numpy; old = set(sys.modules); from zarramid import *; print(*set(sys.modules) - old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[0] for name in loaded} - sys.stdlib_module_names <= {"numpy", "zarramid"}


@pytest.mark.slow
def test_the_command_starts_without_numpy():
    script = "import sys, zarramid.__main__; assert 'numpy' not in sys.modules; from zarramid import *; Image"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("names", [["z0.tif", "z1.tif", "z2.tif"], ["z0", "z1", "z2"]])
def test_resume_does_not_mistake_the_source_for_a_job_name(names, tmp_path, out):
    for name, plane in zip(names, PIXELS[0], strict=False):
        tifffile.imwrite(tmp_path / name, plane)
    cli("convert", "--resume", *names, out, cwd=tmp_path)
    np.testing.assert_array_equal(zm.open_image(out)[...], PIXELS[0, :3])


def test_resume_accepts_a_job_name_but_does_not_mistake_the_destination_for_one(npy, tmp_path, out):
    flags = ["--axes", "czyx", "--overwrite"]
    zm.write_image(PIXELS + 1, out, axes="czyx")
    assert "new.zarr" in cli("convert", npy, out, *flags, "--resume", tmp_path / "new.zarr", code=2).stderr
    np.testing.assert_array_equal(zm.open_image(out)[...], PIXELS + 1)
    cli("convert", "--resume=again", npy, out, *flags)
    assert "finished already" in cli("convert", npy, out, *flags, "--resume=again").stderr
