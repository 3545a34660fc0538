"""A table of named columns, such as the measurements of each object."""

from collections.abc import Iterator, Mapping
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from zarramid import _core
from zarramid._base.optional import is_instance
from zarramid._base.types import StrPath
from zarramid._storage.addresses import address_of, is_path

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped]

_NUMBER_TYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}


class Table:
    """Named columns of equal length, from `measure` or `image.tables`. `table[name]` is a read-only array.

    `pyarrow.table` and `polars.DataFrame` take it as it is. `Table(data)` makes one from a mapping of
    columns, a data frame, or the path of a CSV or Parquet file.
    """

    def __init__(self, data: Any) -> None:
        self._table = as_table(data)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._table.names

    def keys(self) -> list[str]:
        """The same as `columns`, so that `dict(table)` has each column."""
        return self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        """The number of rows."""
        return self._table.rows

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A column, as bool, int64, uint64, float64, or objects that are strings."""
        if not isinstance(name, str) or name not in self.columns:
            raise KeyError(f"the table has no column {name!r}, only {self.columns}")
        column = self._table.column(name)
        if isinstance(column, list):
            array = np.array(column, object)
        else:
            array = np.asarray(_Numbers(self._table, *column))
        array.flags.writeable = False
        return array

    def to_pandas(self) -> "pandas.DataFrame":
        """A copy as a pandas `DataFrame`."""
        import pandas

        return pandas.DataFrame(dict(self), copy=True)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Writes a file that ends in `.csv` or `.parquet`, completely or not at all."""
        self._table.save(address_of(path), overwrite)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.arrow_stream()

    def _repr_html_(self) -> str:
        return self._table.html()

    def __repr__(self) -> str:
        return f"<zarramid.Table of {len(self)} rows, columns={self.columns}>"


class _Numbers:
    """Lends a column's memory to numpy, and keeps its table alive meanwhile."""

    def __init__(self, owner: _core.Table, typestr: str, address: int) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (owner.rows,),
            "typestr": typestr,
            "data": (address, True),
        }


def as_table(data: Any) -> _core.Table:
    if isinstance(data, _core.Table | Table):
        return data._table if isinstance(data, Table) else data
    if is_path(data):
        return _core.Table.read(address_of(data))
    if is_instance(data, "pandas", "DataFrame"):
        # An index that has a name, such as "label", or that holds names, is data.
        if data.index.names == [None] and data.index.inferred_type == "string":
            data = data.rename_axis("index")
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        columns = list((data.reset_index(named) if named else data).items())
    elif isinstance(data, Mapping):
        columns = list(data.items())
    elif hasattr(data, "column_names") or hasattr(data, "columns"):
        columns = [(name, data[name]) for name in getattr(data, "column_names", None) or data.columns]
    else:
        raise TypeError(f"a {type(data).__name__} is not a table. Give a mapping of columns, or a data frame")
    if others := [name for name, _ in columns if not isinstance(name, str)]:
        raise TypeError(f"a column is named {others[0]!r}. Name each with a string")
    return _core.Table.of([(name, _values(name, column)) for name, column in columns])


def _values(name: str, column: Any) -> NDArray[Any] | list[str]:
    # Their own conversions to numpy turn a gap into another category, or the integers beside it into floats.
    if is_instance(column, "polars", "Series") and column.null_count():
        column = column.to_list()
    elif hasattr(column, "to_pylist") and column.null_count:
        column = column.to_pylist()
    elif is_instance(column, "pandas", "Series") and column.hasnans and column.dtype.kind not in "fM":
        column = column.astype(object).tolist()
    # numpy would turn a list of numbers and strings into strings, and large ints into floats.
    array = np.array(column, object) if isinstance(column, list | tuple) else np.asanyarray(column)
    if array.ndim != 1:
        raise ValueError(f"the column {name!r} has shape {array.shape}. Give one value for each row")
    if np.ma.is_masked(array) or array.dtype.kind == "O":
        array = _typed(name, array.tolist())
    if array.dtype.kind in "UTOM":
        return array.astype(str).tolist() if array.dtype.kind == "M" else array.tolist()  # type: ignore[no-any-return]
    if array.dtype.kind not in _NUMBER_TYPES:
        raise TypeError(f"the column {name!r} holds {array.dtype}. Give numbers, bools or strings")
    is_large = array.dtype.kind == "u" and array.max(initial=0) >= 2**63
    return np.ascontiguousarray(array, "uint64" if is_large else _NUMBER_TYPES[array.dtype.kind])


def _typed(name: str, cells: list[Any]) -> NDArray[Any]:
    """Python objects as strings or as numbers. A missing value becomes an empty string, or NaN."""

    def is_missing(cell: Any) -> bool:
        return cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, float) and np.isnan(cell))

    present = [cell for cell in cells if not is_missing(cell)]
    if present and all(isinstance(cell, str) for cell in present):
        return np.array(["" if is_missing(cell) else cell for cell in cells], object)
    if others := [cell for cell in present if not isinstance(cell, Number | np.bool_)]:
        raise TypeError(
            f"the column {name!r} holds {others[0]!r}. Give only numbers, only bools or only strings"
        )
    if present and all(isinstance(cell, int | np.integer) and not isinstance(cell, bool) for cell in present):
        low, high = min(map(int, present)), max(map(int, present))
        if len(present) == len(cells) and high < 2**64 and low >= (0 if high >= 2**63 else -(2**63)):
            return np.array(list(map(int, cells)), "uint64" if high >= 2**63 else "int64")
        if max(-low, high) > 2**53:
            raise ValueError(
                f"the column {name!r} has gaps or integers beyond 64 bits, and would be rounded. Give text"
            )
    return np.array([np.nan if is_missing(cell) else cell for cell in cells])
