"""The tutorial shows the output and the pictures that its commands and code produce.

To regenerate them: ZARRAMID_UPDATE_TUTORIAL=1 scripts/test tests/test_docs_tutorial.py
"""

import io
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import redirect_stdout
from pathlib import Path

import imagecodecs
import numpy as np

from helpers import ROOT, running

PAGE = ROOT / "docs/tutorial.md"
UPDATE = "ZARRAMID_UPDATE_TUTORIAL" in os.environ
#: A block of commands or Python. The `text` block after it has its output; without one, it prints nothing.
STEP = re.compile(
    r"```(?P<language>sh|python)\n(?P<code>.*?)```\n(?:\n```text\n(?P<output>.*?)```\n)?", re.DOTALL
)


def run_command(line):
    """Runs one line for a shell, and returns what a terminal would show."""
    if line.startswith("pip install "):
        return ""
    if line.startswith("zarramid view "):
        with running(*line.split()[1:]) as url:
            urllib.request.urlopen(url).close()
        return ""
    result = subprocess.run(["bash", "-c", line], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def run_python(code, variables):
    with redirect_stdout(io.StringIO()) as output:
        exec(code, variables)
    return output.getvalue()


def without_timings(text):
    return re.sub(r"[\d.]+ (m?s|\w+/s)\b", "TIMING", text)


def run_page(text):
    """Runs the steps in order, and returns the page with the output that they gave."""
    variables = {}

    def run_step(step):
        language, code = step["language"], step["code"]
        if language == "python":
            output = run_python(code, variables)
        else:
            output = "".join(map(run_command, code.splitlines()))
        output = output.replace(str(Path.cwd()), "/path/to")
        if without_timings(output) == without_timings(step["output"] or ""):
            return step[0]
        return f"```{language}\n{code}```\n" + (f"\n```text\n{output}```\n" if output else "")

    return STEP.sub(run_step, text)


def test_the_tutorial_shows_what_its_code_produces(tmp_path, monkeypatch):
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    text = run_page(PAGE.read_text("utf-8"))
    # The page shows each PNG as a lossless WebP, which is a third smaller.
    pictures = {
        f"images/{png.stem}.webp": imagecodecs.png_decode(png.read_bytes())[..., :3].copy()
        for png in tmp_path.glob("*.png")
    }
    if UPDATE:
        PAGE.write_text(text, "utf-8")
        for name, pixels in pictures.items():
            (PAGE.parent / name).write_bytes(imagecodecs.webp_encode(pixels, 100, lossless=True, method=6))

    assert PAGE.read_text("utf-8") == text
    assert set(re.findall(r"!\[.*\]\((.*)\)", text)) == set(pictures)
    for name, pixels in pictures.items():
        shown = imagecodecs.webp_decode((PAGE.parent / name).read_bytes())
        np.testing.assert_array_equal(shown, pixels, err_msg=name)
