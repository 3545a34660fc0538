"""The scripts in examples/, as users run them."""

import runpy
import signal
import subprocess
import sys

import numpy as np
import pytest

import zarramid as zm
from helpers import ROOT, files, noise

pytestmark = pytest.mark.slow


def test_the_examples_segment_alike_on_a_laptop_and_a_cluster(tmp_path):
    for name in ("segment", "segment_on_cluster"):
        subprocess.run(
            [sys.executable, ROOT / "examples" / f"{name}.py", name], cwd=tmp_path, check=True, timeout=120
        )
    assert files(tmp_path / "segment") == files(tmp_path / "segment_on_cluster")
    image = zm.open_image(tmp_path / "segment")
    labels = image.labels["nuclei"][...]
    np.testing.assert_array_equal(labels > 0, image[...] > 600)
    assert len(np.unique(labels)) == 1 + 8 * 64


def test_the_segmentation_example_finds_each_disc_once_and_can_be_run_again(tmp_path):
    script = [sys.executable, ROOT / "examples/segment_nuclei.py", "out"]
    assert subprocess.check_output(script, cwd=tmp_path, text=True, timeout=120) == "100 nuclei\n"
    first = files(tmp_path)
    subprocess.run(script, cwd=tmp_path, check=True, timeout=120)
    assert files(tmp_path) == first


def test_forked_workers_read_the_same_training_patches_as_their_parent(out):
    zm.write_image(noise((3, 400, 300)), out, axes="zyx", chunks=(1, 128, 128))
    script = ROOT / "examples/training_patches.py"
    lines = subprocess.check_output([sys.executable, script, out], text=True, timeout=120).splitlines()
    batches = runpy.run_path(str(script))["Batches"](out)
    assert lines == [f"step {it}: (16, 1, 256, 256), mean {batches[it].mean():.3f}" for it in range(20)]


def test_the_spiral_scan_goes_all_around_its_specimen(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "examples/spiral_scan.py", "out"], cwd=tmp_path, check=True, timeout=120
    )
    image = zm.open_image(tmp_path / "out")
    positions = np.argwhere(image[...] > 250) * image.scale + image.translation
    np.testing.assert_allclose(positions.mean(axis=0), (-10, -15), atol=0.01)
    assert zm.verify(image.path).ok


def test_tiles_that_multiview_stitcher_registers_are_fused_into_their_specimen(tmp_path):
    script = [sys.executable, ROOT / "examples/stitch_tiles.py", "out"]
    assert "equal to the specimen: True" in subprocess.check_output(
        script, cwd=tmp_path, text=True, timeout=120
    )
    assert zm.open_image(tmp_path / "out").rois["FOV_ROI_table"]["FOV_4"] == (
        slice(160, 360),
        slice(160, 360),
    )


#: Runs a script, notes each call of the watershed, and is killed in the call whose number is given first.
KILLING = """
import os, runpy, signal, sys, skimage.segmentation

def watershed(*args, real=skimage.segmentation.watershed, **keywords):
    calls.append(None)
    if len(calls) == last:
        os.kill(os.getpid(), signal.SIGKILL)
    print("call", flush=True)
    return real(*args, **keywords)

calls, last, skimage.segmentation.watershed, sys.argv = [], int(sys.argv[1]), watershed, sys.argv[2:]
runpy.run_path(sys.argv[0])
"""


def test_a_vendor_file_becomes_labels_also_after_a_kill(vendor, tmp_path):
    def run(dest, killed_at=0):
        script = [ROOT / "examples/file_to_labels.py", source, "FITC BP", tmp_path / dest, "32"]
        command = [sys.executable, "-c", KILLING, str(killed_at), *script]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120)

    source = vendor / "nd2/arcadia-microscopy-tools/example-zstack.nd2"
    assert run("clean").stdout.count("call") == 16
    assert run("killed", killed_at=10).returncode == -signal.SIGKILL
    # Nine blocks were done, of which the last may not have been saved. Two are compared.
    assert 7 + 2 <= run("killed").stdout.count("call") <= 8 + 2
    assert files(tmp_path / "killed") == files(tmp_path / "clean")

    raw, image = zm.open_image(source), zm.open_image(tmp_path / "killed")
    np.testing.assert_array_equal(image[...], raw[...].max(0))
    nuclei = image.labels["nuclei"]
    assert image.scale == nuclei.scale == raw.scale[1:] and image.units == ("micrometer",) * 2
    assert image.channels[0].name == "FITC BP"
    assert np.bincount(nuclei[...].ravel())[1:].min() >= 20
