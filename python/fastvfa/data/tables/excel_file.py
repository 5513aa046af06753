"""A workbook of Excel or OpenDocument."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastvfa._arguments import Integers, import_extra
from fastvfa.data.tables.arrow import Array, Schema, Table, import_arrow, take
from fastvfa.data.tables.database import Database
from fastvfa.data.tables.source import LINES_BEFORE_HEADER, File, header_score
from fastvfa.data.tables.typed import TypedSource

EXCEL_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class ExcelFile(TypedSource, File):
    """The first sheet with the most of the wanted columns. It is held in memory."""

    def __init__(self, path: str, partitions: dict[str, Any], wanted: set[str]) -> None:
        fastexcel = import_extra("fastexcel", "tables")
        try:
            header, self._table = _read_sheet(fastexcel.read_excel(path), wanted)
        except fastexcel.FastExcelError as error:
            raise ValueError(f"{path} cannot be read: {' '.join(str(error).split())}") from error
        if not header:
            raise ValueError(f"{path} is empty")
        super().__init__(path, header, partitions)

    def _read(self, positions: list[int], rows: Integers | None = None) -> Iterator[list[Array]]:
        table = self._table.select([at - 1 for at in positions])
        yield (table if rows is None else take(table, rows)).columns

    def _own_schema(self) -> Schema:
        return self._table.rename_columns(self._header).schema

    def _own_tables(self, database: Database) -> Iterator[Table]:
        yield self._table


def _read_sheet(book: Any, wanted: set[str]) -> tuple[list[str], Table]:
    """Return the header and the rows below it, which keep their own types and all their digits."""
    pa, found = import_arrow(), []
    for sheet in range(len(book.sheet_names)):
        texts = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_arrow()
        for line, row in enumerate(texts[:LINES_BEFORE_HEADER].to_pylist(), 1):
            if any(names := [(cell or "").strip() for cell in row.values()]):
                score = header_score(names, wanted)[0], -sheet, sum(map(bool, names)), -line
                found.append((score, sheet, line, names, texts[line:]))
    if not found:
        return [], None
    _, sheet, line, header, texts = max(found, key=lambda candidate: candidate[0])
    if not len(texts):
        return header, pa.table(texts)
    # fastexcel logs a complaint about each column that has no cell to show its type.
    blank = {at: "string" for at, x in enumerate(texts.columns) if x.null_count == len(x)}
    rows = book.load_sheet(
        sheet, header_row=None, skip_rows=line, schema_sample_rows=None, dtypes=blank
    ).to_arrow()
    return header, pa.table([*map(_whole_if_possible, rows.columns)], names=rows.schema.names)


def _whole_if_possible(column: Array) -> Array:
    """Excel has only one type of number, but an id should not be written back as 7.0."""
    pa = import_arrow()
    if column.type != pa.float64():
        return column
    numbers = column.drop_null().to_numpy()
    is_whole = ((numbers == np.floor(numbers)) & (abs(numbers) < 2**53)).all()
    return column.cast(pa.int64()) if is_whole else column
