"""The label images and tables of an image, by name."""

from collections.abc import Callable, Iterator, Mapping

from zarramid._base.types import T


class Children(Mapping[str, T]):
    """An image's children of one kind. They are listed on every access, so later writes show.

    `open_child` returns None for one that isn't there.
    """

    def __init__(
        self,
        path: str,
        kind: str,
        names: Callable[[], list[str]],
        remove: Callable[[str], None],
        open_child: Callable[[str], T | None],
    ) -> None:
        self._path, self._kind, self._names, self._remove, self._open = path, kind, names, remove, open_child

    def __getitem__(self, name: str) -> T:
        if (child := self._open(name)) is None:
            raise self._absent(name)
        return child

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __delitem__(self, name: str) -> None:
        """Removes a child from the store. The image must be open in mode "r+"."""
        try:
            self._remove(name)
        except FileNotFoundError:
            if name in self:
                raise
            raise self._absent(name) from None

    def _absent(self, name: str) -> KeyError:
        return KeyError(f"{self._path} has no {self._kind} {name!r}, only {list(self)}")

    def __repr__(self) -> str:
        return f"<{self._kind.removesuffix('s')}s {list(self)}>"
