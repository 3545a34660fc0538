"""Records the public interface, which may only grow. Run in tests/: python -m released.interface"""

import inspect
import json
import pkgutil
import re
from enum import Enum
from importlib import import_module
from pathlib import Path

import zarramid.compat
from helpers import cli

PINNED = Path(__file__).with_name("interface.json")


def parameters(function):
    """Each parameter with its default, and with its position unless it is keyword-only."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    named = [it.replace(annotation=it.empty) for it in found if it.name not in ("self", "cls")]
    return [
        (f"{at}:" if it.kind <= it.POSITIONAL_OR_KEYWORD else "") + re.sub(r"<.*>", "...", str(it))
        for at, it in enumerate(named)
        if not it.name.startswith("_")
    ]


def members(name, cls):
    own = {key for base in cls.__mro__ if base.__module__.startswith("zarramid") for key in vars(base)}
    own |= set(getattr(cls, "__dataclass_fields__", ()))
    protocols = {"__array__", "__enter__", "__getitem__", "__iter__", "__len__", "__setitem__"}
    offered = sorted(key for key in own if not key.startswith("_") or key in protocols)
    bases = [f"is {base.__name__}" for base in cls.__mro__[1:] if issubclass(base, BaseException)]
    methods = {key: getattr(cls, key, None) for key in offered if not key.startswith("_")}
    methods = {f"{name}.{key}": parameters(it) for key, it in methods.items() if callable(it)}
    # Users don't construct the other classes.
    if name.endswith(".Channel") or (".compat" in name and not issubclass(cls, Enum)):
        methods[f"{name}()"] = parameters(cls)
    return {name: offered + bases, **methods}


def python():
    compat = [f"zarramid.compat.{it.name}" for it in pkgutil.iter_modules(zarramid.compat.__path__)]
    facts, seen = {}, []
    for module in map(
        import_module, ["zarramid", "zarramid.compat", *(it for it in compat if "._" not in it)]
    ):
        facts[module.__name__] = sorted(module.__all__)
        for key in facts[module.__name__]:
            if (value := getattr(module, key)) not in seen:
                name = f"{module.__name__}.{key}"
                facts |= members(name, value) if inspect.isclass(value) else {name: parameters(value)}
                seen.append(value)
    return facts


def command_line():
    commands = [it for it in re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.MULTILINE) if it != "help"]
    facts = {}
    for command in commands:
        text = cli(command, "--help").stdout.partition("\nExample")[0]
        places = re.findall(r"^  ([<\[][A-Z]+[>\]]\.*)", text, re.MULTILINE)
        flags = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( [<\[]|\[=)?", text, re.MULTILINE)
        facts[f"$ zarramid {command}"] = [
            *(f"{at}:{place}" for at, place in enumerate(places)),
            *(name + (" VALUE" if value else "") for *names, value in flags for name in names if name),
        ]
    return facts


def current():
    return python() | command_line()


def lacking(these, those):
    """The entries of `these` that are missing from `those`."""
    lost = [name for name in these if name not in those]
    return lost + [f"{name}: {it}" for name in these for it in these[name] if it not in those.get(name, [it])]


if __name__ == "__main__":
    facts = current()
    if lost := lacking(json.loads(PINNED.read_text()), facts):
        raise SystemExit(f"Programs rely on {lost}. Put that back.")
    lines = (f"{json.dumps(name)}: {json.dumps(facts[name])}" for name in facts)
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
