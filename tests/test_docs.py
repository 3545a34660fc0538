import re
import subprocess
import sys

import imagecodecs
import pytest

from helpers import ROOT, noise
from yokogawa import FIELD, grid, make

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page, outcome",
    [
        ("README.md", "plane.shape == (300, 300)"),
        ("docs/live.md", "len(movie) == 10 and zm.verify(mosaic.path).ok"),
        ("docs/plates.md", "field.shape == (2, 2, 24, 32) and 'nuclei' in image.labels"),
    ],
)
def test_the_code_of_a_page_runs(tmp_path, page, outcome):
    make(tmp_path / "measurement", grid())
    for name in ("dapi.png", "gfp.png"):
        (tmp_path / name).write_bytes(imagecodecs.png_encode(noise(FIELD) + 900))
    script = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    subprocess.run([sys.executable, "-c", f"{script}assert {outcome}"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
