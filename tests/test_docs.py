import re
import subprocess
import sys

import pytest

from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page, outcome",
    [
        ("README.md", "plane.shape == (300, 300)"),
        ("docs/live.md", "len(movie) == 10 and zm.verify(mosaic.path).ok"),
    ],
)
def test_the_code_of_a_page_runs(tmp_path, page, outcome):
    script = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    subprocess.run([sys.executable, "-c", f"{script}assert {outcome}"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
