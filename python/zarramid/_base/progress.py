"""Progress reports and warnings."""

import sys
import warnings
from collections.abc import Callable
from contextlib import closing
from types import FrameType

from zarramid import _core
from zarramid._base.types import Progress


def warn(message: str) -> None:
    """Issues a warning that points at the caller's line, outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("zarramid."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def silent_monitor() -> _core.Monitor:
    """A monitor that reports warnings but no progress."""
    return _core.Monitor(None, None, warn)


def open_monitor(progress: Progress | None) -> closing[_core.Monitor]:
    """A context manager for a monitor that reports warnings, and progress as `progress` asks."""
    return closing(_core.Monitor(*progress_callbacks(progress), warn))


def progress_callbacks(
    progress: Progress | None,
) -> tuple[Callable[[str], object] | None, Callable[[int, int], object] | None]:
    """The function that draws the bar, and the user's callback. At least one of them is None."""
    if callable(progress):
        return None, progress
    if progress not in (None, True, False):
        raise TypeError(f"progress={progress!r}: give True, False or a function of (done, total)")
    if progress is None:
        progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return (_draw if progress else None), None


def _draw(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
