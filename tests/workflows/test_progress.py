"""Progress, Ctrl-C and the GIL."""

import os
import pty
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import zarramid as zm
from helpers import command, noise


@pytest.fixture
def endless(tmp_path):
    """A sparse .npy file that takes minutes to convert."""
    path = tmp_path / "endless.npy"
    np.lib.format.open_memmap(path, "w+", "uint16", (40_000, 2048, 2048))
    yield path
    path.unlink()


def test_a_callback_sees_the_bytes_rise_to_the_total(out):
    pixels, calls = noise((3, 600, 600)), []
    zm.write_image(pixels, out, axes="zyx", progress=lambda done, total: calls.append((done, total)))
    assert calls == sorted(calls)
    assert calls[-1] == (pixels.nbytes, pixels.nbytes)


def test_an_exception_from_the_callback_arrives_unchanged(endless, out):
    mine = LookupError("enough")

    def stop(done, total):
        if done:
            raise mine

    with pytest.raises(LookupError) as raised:
        zm.write_image(endless, out, axes="zyx", progress=stop)
    assert raised.value is mine
    assert not (out / "zarr.json").exists()


def test_threads_that_wait_for_their_turn_at_a_source_read_nothing_after_a_failure(out):
    class Failing:
        shape, dtype, chunks, reads = (64, 300, 300), np.dtype("uint16"), (1, 300, 300), 0

        def __getitem__(self, key):
            self.reads += 1
            time.sleep(0.2)
            raise OSError("unplugged")

    with pytest.raises(OSError, match="unplugged"):
        zm.write_image(source := Failing(), out, axes="zyx", chunks=(1, 300, 300), threads=8)
    assert source.reads == 1


def test_other_threads_run_and_a_bar_is_drawn_meanwhile(endless, out, capsys):
    def interrupt():
        time.sleep(0.6)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        zm.write_image(endless, out, axes="zyx", progress=True)
    assert "of 312.50 GiB" in capsys.readouterr().err


def test_the_command_shows_a_bar_and_stops_at_ctrl_c(endless, out):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        command("convert", endless, out, "--axes", "zyx"),
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(terminal)
    try:
        shown = b""
        while b"left" not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    finally:
        process.kill()
        os.close(screen)
    assert b"/s" in shown
    assert not (out / "zarr.json").exists()


def test_a_forked_child_can_use_the_engine(tmp_path):
    script = """
import os, numpy as np, zarramid as zm
image = zm.write_image(np.ones((2000, 2000), "uint16"), "parent")
image[...]
if os.fork() == 0:
    os._exit(int(zm.write_image(image, "child")[...].sum() != 4_000_000))
raise SystemExit(os.wait()[1])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)
