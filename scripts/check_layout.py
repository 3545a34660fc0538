"""Checks the structure of the engine that docs/architecture.md describes.

1. Each top folder imports only from the folders before it.
2. No files import each other in a circle.
3. No two types have the same name.
4. Only `formats` names a file format.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "crates" / "zarramid" / "src"
FOLDERS = ["base", "kernels", "storage", "zarr", "formats", "ops", "pyramid", "workflows"]

# Each folder of `formats` is named after its format, except for these.
NOT_FORMATS = {"discover", "source", "stack", "tiles", "zarr"}
OTHER_FORMAT_NAMES = {"cellvoyager", "czi", "lif", "nd2", "tif"}

COMMENT_OR_STRING = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'"'|'\\"'""", re.DOTALL)
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\nmod tests \{$.*?^\}$", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse ([^;]+);")

Module = tuple[str, ...]


def read_modules() -> dict[Module, str]:
    """The text of each module, without its tests."""
    modules = {}
    for path in sorted(SOURCE.rglob("*.rs")):
        parts = path.relative_to(SOURCE).with_suffix("").parts
        if parts[-1] not in ("tests", "lib"):
            text = TEST_MODULE.sub("", path.read_text(encoding="utf-8"))
            modules[parts[:-1] if parts[-1] == "mod" else parts] = text
    return modules


def flatten(tree: str) -> Iterator[str]:
    """The paths in a `use` tree such as `a::{b, c::{d, e}}`."""
    tree = re.sub(r"\s+as\s+\w+|\s", "", tree)
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = ",".join(group[1] + name for name in group[2].split(",") if name)
        tree = tree[: group.start()] + paths + tree[group.end() :]
    return (path.removesuffix("::self") for path in tree.split(","))


def paths_in(code: str) -> list[str]:
    """Every path that a module imports, or spells out where it uses it."""
    imported = [path for tree in USE.findall(code) for path in flatten(tree)]
    return imported + re.findall(r"(?<![\w:$])\w+(?:::\w+)+", USE.sub("", code))


def resolve(module: Module, path: str, code: dict[Module, str]) -> Module | None:
    """The module that defines what `path` names in `module`, or None if that is outside the crate."""
    names = path.split("::")
    if names[0] not in ("crate", "super", "self") and (*module, names[0]) not in code:
        return None
    for name in names:
        if name in ("crate", "super", "self"):
            module = {"crate": (), "super": module[:-1], "self": module}[name]
        elif (*module, name) in code:
            module = (*module, name)
        else:
            exported = [it for it in paths_in(code.get(module, "")) if it.endswith(f"::{name}")]
            return (resolve(module, exported[0], code) if exported else None) or module
    return module


def import_problems(code: dict[Module, str]) -> Iterator[str]:
    imports: dict[Module, set[Module]] = {}
    for module, text in code.items():
        resolved = (resolve(module, path, code) for path in set(paths_in(text)))
        imports[module] = {other for other in resolved if other is not None and other != module}
        if module[0] not in FOLDERS:
            yield f"{'/'.join(module)} is in none of the folders {FOLDERS}"
            continue
        allowed = FOLDERS[: FOLDERS.index(module[0]) + 1]
        for other in sorted(imports[module]):
            if not other or other[0] not in allowed:
                yield f"{'/'.join(module)} imports from {'/'.join(other) or 'lib'}, which comes after it"
    while True:
        try:
            TopologicalSorter(imports).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            imports[circle[0]].remove(circle[1])
            yield "these files import each other in a circle: " + " -> ".join(map("/".join, circle))


def name_problems(code: dict[Module, str]) -> Iterator[str]:
    homes = defaultdict(list)
    for module, text in code.items():
        for name in re.findall(r"^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)", text, re.MULTILINE):
            homes[name].append("/".join(module))
    yield from (f"the type name {name} is used in {' and '.join(at)}" for name, at in homes.items() if at[1:])


def format_problems(modules: dict[Module, str]) -> Iterator[str]:
    names = {path.name for path in (SOURCE / "formats").iterdir() if path.is_dir()} - NOT_FORMATS
    # A name counts as a word of its own, and as a part of `snake_case` or `CamelCase`.
    names |= OTHER_FORMAT_NAMES
    lower, capital = "|".join(names), "|".join(name.capitalize() for name in names)
    pattern = re.compile(rf"((?<![A-Za-z])(?i:{lower})|{capital})s?(?![a-z])")
    for module, text in modules.items():
        if module[0] != "formats" and (found := pattern.search(text)):
            yield f"{'/'.join(module)} names the format {found[1]}, which only `formats` may"


def main() -> int:
    modules = read_modules()
    code = {module: COMMENT_OR_STRING.sub("", text) for module, text in modules.items()}
    problems = [*import_problems(code), *name_problems(code), *format_problems(modules)]
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
