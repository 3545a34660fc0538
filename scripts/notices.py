"""Collects the licences of all that is compiled into a wheel: python scripts/notices.py FILE"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
#: Crates that bundle a C library have its licence further down.
NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.(rs|py|c|h)$)", re.IGNORECASE)
#: This crate leaves out the licence files of the C code in it.
BLOSC = """\
C-Blosc, by Francesc Alted and the Blosc Development Team, under BSD-3-Clause. It includes code from
Bitshuffle, by Kiyoshi Masui, and from FastLZ, by Ariya Hidayat, both under MIT. The terms of both
licences are in this file. Its sources carry these notices:"""


def shipped() -> list[dict[str, Any]]:
    """Other people's crates that ours need at run time, on any platform."""
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    metadata = json.loads(subprocess.check_output(command, cwd=ROOT))
    needs = {
        node["id"]: [dep["pkg"] for dep in node["deps"] if any(not use["kind"] for use in dep["dep_kinds"])]
        for node in metadata["resolve"]["nodes"]
    }
    reached = list(metadata["workspace_members"])
    for crate in reached:
        reached += [needed for needed in needs[crate] if needed not in reached]
    return [package for package in metadata["packages"] if package["id"] in reached and package["source"]]


def notices() -> str:
    users: dict[str, list[str]] = {}
    for package in shipped():
        folder = Path(package["manifest_path"]).parent
        files = [path for path in sorted(folder.rglob("*")) if NOTICE.match(path.name) and path.is_file()]
        texts = [path.read_text("utf-8", "replace").strip() for path in files]
        if package["name"] == "blosc-src":
            headers = (
                path.read_text("utf-8").partition("*/")[0] for path in sorted(folder.glob("*/blosc/*.c"))
            )
            texts.append("\n\n".join([BLOSC, *dict.fromkeys(header.strip("/*\n") for header in headers)]))
        stated = f"Licensed as {package['license']}, by {', '.join(package['authors']) or 'its authors'}."
        for text in dict.fromkeys(texts or [stated]):
            users.setdefault(text, []).append(f"{package['name']} {package['version']}")
    return "\n".join(f"{'=' * 80}\n{', '.join(names)}\n\n{text}\n" for text, names in users.items())


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(notices(), "utf-8")
