"""Converts the `source` argument of `write_plate` for the engine, as a whole or one well at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from zarramid import _core
from zarramid._base.per_process import PerProcess
from zarramid._base.types import Axes
from zarramid._formats.inputs import Input, as_input, portable
from zarramid._formats.readers import picklable_opener
from zarramid._handles.plate import Plate
from zarramid._ops.flat_field import FlatFields
from zarramid._ops.lazy import LazyPlate
from zarramid._storage.addresses import is_path
from zarramid._storage.destinations import as_address
from zarramid._workflows import jobs


@dataclass(frozen=True)
class PlateRequest:
    """The arguments of `write_plate` other than the source, in a picklable form."""

    path: _core.Address
    flats: FlatFields | None
    options: jobs.Options

    def illumination(self) -> _core.Illumination | None:
        return self.flats.read() if self.flats else None


class WellSources:
    def __init__(
        self,
        given: Any,
        wanted: list[str] | None,
        axes: Axes | None,
        fields: str = "placed",
        lenient: bool = False,
    ) -> None:
        self._axes = axes
        #: If the source is a mapping: each well's name, its images as given, and its images as inputs.
        self._mapping: list[tuple[str, list[Any], list[Input | _core.Address]]] = []
        if isinstance(given, Mapping):
            if lenient:
                raise ValueError(
                    "lenient is for a microscope's plate, and the source is a mapping. Leave it out"
                )
            for well, images in zip(jobs.well_names(list(given)) or (), given.values(), strict=True):
                own = list(map(portable, images if isinstance(images, list | tuple) else [images]))
                inputs = [it if isinstance(it, _core.Address) else as_input(it, axes=axes) for it in own]
                self._mapping.append((well, own, inputs))
            images = [[it.source if isinstance(it, Input) else it for it in own] for *_, own in self._mapping]
            self.source = _core.PlateSource.of_wells(list(given), images)
        elif isinstance(given, LazyPlate):
            self.source = _core.PlateSource.open(given._address, lenient)
        elif isinstance(given, Plate) or is_path(given):
            self.source = _core.PlateSource.open(as_address(given), lenient)
        else:
            raise TypeError(
                f"a {type(given).__name__} is not the source of a plate. "
                'Give a path, or images by their wells, as in {"B/03": image}'
            )
        if wanted is not None:
            self.source, numbers = self.source.only(wanted)
            self._mapping = [self._mapping[number] for number in numbers] if self._mapping else []
        self.source = self._stored = self.source.with_fields(fields)
        self._lazy = PerProcess("plate", given) if isinstance(given, LazyPlate) else None
        if self._lazy:
            self.source = _with_lazy_images(self.source, self._lazy)

    @property
    def inputs(self) -> list[Input | _core.Address]:
        """All images in well order, if the source is a mapping."""
        return [image for *_, images in self._mapping for image in images]

    @property
    def need_dask(self) -> bool:
        return any(isinstance(image, Input) and image.needs_dask for image in self.inputs)

    def well_opener(self, number: int) -> Callable[[], _core.PlateSource]:
        """A picklable function that opens one well in another process."""
        if self._lazy:
            return partial(_with_lazy_images, self._stored.part(number), self._lazy)
        if not self._mapping:
            return picklable_opener(self.source.part(number))
        well, images, _ = self._mapping[number]
        return partial(_one_well, well, list(map(picklable_opener, images)), self._axes)


def _with_lazy_images(stored: _core.PlateSource, lazy: PerProcess[LazyPlate[Any]]) -> _core.PlateSource:
    # Making one image of a well opens them all, and the engine asks for them one after the other.
    images = lru_cache(maxsize=8)(lazy.value.wells.__getitem__)
    return stored.with_images(lambda well, number: images(well)[number]._input.source)


def _one_well(well: str, images: list[Callable[[], Any]], axes: Axes | None) -> _core.PlateSource:
    return WellSources({well: [image() for image in images]}, None, axes).source
