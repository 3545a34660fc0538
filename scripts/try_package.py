"""Installs a wheel or an sdist in a new environment, and uses it there: python scripts/try_package.py FILE"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

CHECKS = """
image = zm.open_image("sample.ome.zarr")
assert (image[...] == zm.open_image("sample.ome.tif")[...]).all() and image[...].any()
assert [level.shape[-1] for level in image.levels] == [600, 300, 150]
zm.write_image(zm.map_blocks(np.negative, image), image, overwrite=True, shards="auto")
assert (image[...] == -zm.open_image("sample.ome.tif")[...]).all()
for path in ("sample.ome.zarr", "volume.ome.zarr", "slide.ome.zarr", "movie.ome.zarr", "scan.ome.zarr"):
    assert zm.verify(path).ok, path
"""


def main(package: Path) -> None:
    pages = "".join((ROOT / page).read_text("utf-8") for page in ("README.md", "docs/guides/live.md"))
    script = "".join(re.findall(r"```python\n(.*?)```", pages, re.DOTALL)) + CHECKS
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), with_pip=True)
        programs = Path(folder, "env", "Scripts" if os.name == "nt" else "bin")
        for program, *arguments in [
            ("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", package),
            ("python", ROOT / "scripts/make_sample.py"),
            ("zarramid", "convert", "sample.ome.tif", "sample.ome.zarr"),
            ("python", "-c", script),
        ]:
            subprocess.run([programs / program, *arguments], cwd=folder, check=True)
    print(f"{package.name} works.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
