"""A JSON file with an object for each row, one to a line or all in an array."""

from collections.abc import Iterator
from typing import Any

from fastvfa.data.tables.arrow import Schema, Table
from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.database import Database, file_arguments, literal
from fastvfa.data.tables.parsing import Parser
from fastvfa.data.tables.source import File, Reader, all_empty, stream_rows, text_schema

JSON_ENDINGS = tuple(f".{name}{gz}" for name in ("jsonl", "ndjson", "json") for gz in ("", ".gz"))


class JsonFile(File):
    """Every cell is read as text, as a CSV file's is.

    If DuckDB chose the types, it would guess whether a day or a month comes first, and rename the
    keys that differ only in letter case.
    """

    def __init__(self, database: Database, path: str, partitions: dict[str, Any]) -> None:
        self._objects = f"read_json_objects({file_arguments(path)}, format = 'auto')"
        layouts = database.execute(
            "SELECT keys FROM (SELECT json_keys(json) AS keys, row_number() OVER () AS line "
            f"FROM {self._objects}) GROUP BY keys ORDER BY min(line)"
        ).fetchall()
        if not (header := [*dict.fromkeys(key for (keys,) in layouts for key in keys)]):
            raise ValueError(f"{path} is empty, or its rows are not objects with named fields")
        super().__init__(path, header, partitions)

    def _query(self) -> str:
        """SQL for the rows, whose columns are c1, c2, and so on."""
        escaped = (name.replace("~", "~0").replace("/", "~1") for name in self._header)
        pointers = ", ".join(literal(f"/{name}") for name in escaped)
        cells = ", ".join(f"cells[{at}] AS c{at}" for at in range(1, len(self._header) + 1))
        listed = f"SELECT json_extract_string(json, [{pointers}]) AS cells FROM {self._objects}"
        return f"(SELECT {cells} FROM ({listed}))"

    def _load(
        self, database: Database, positions: list[int], columns: Columns, parser: Parser
    ) -> None:
        empty = all_empty(f"c{at}" for at in range(1, len(self._header) + 1))
        reader = Reader(self._query(), [f"{empty} AS empty"])
        self._copy_into_raw(database, reader, positions, parser)

    def _own_schema(self) -> Schema:
        return text_schema(self._header)

    def _own_tables(self, database: Database) -> Iterator[Table]:
        return stream_rows(database, f"FROM {self._query()}", len(self._header))
