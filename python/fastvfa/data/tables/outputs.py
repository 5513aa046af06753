"""Writing a table in the format that its file's name promises."""

import codecs
import csv
import gzip
import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from fastvfa.data.tables.arrow import Array, Schema, Table, import_arrow, readable, register
from fastvfa.data.tables.database import Database, literal
from fastvfa.data.tables.parquet_file import PARQUET_ENDINGS
from fastvfa.saving.atomic import replacing

ENDINGS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", *PARQUET_ENDINGS)


def ending_of(out: str | None) -> str:
    """The one of `ENDINGS` that `out` has, in any letter case. Standard output is CSV."""
    for ending in ENDINGS:
        if out is None or out.lower().endswith(ending):
            return ending
    raise ValueError(f"cannot write {out}: its name must end in one of {', '.join(ENDINGS)}")


@contextmanager
def open_output(out: str | None, made_from: Iterable[str]) -> Iterator[IO[bytes]]:
    """A file that becomes `out`, or is copied to standard output, if the block succeeds."""
    if out is not None:
        with replacing(out, made_from=made_from) as scratch, scratch.open("wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as held:
        yield held
        held.seek(0)
        # As bytes, since the terminal's encoding may lack some of the table's characters.
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.flush()
            shutil.copyfileobj(held, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            sys.stdout.writelines(codecs.iterdecode(held, "utf-8"))


def write_table(
    database: Database,
    schema: Schema,
    parts: Iterable[Table],
    file: IO[bytes],
    ending: str,
    comma_separator: str | None,
) -> None:
    """Write the parts to `file`, in the format that `ending` names.

    If `comma_separator` is given, numbers get decimal commas and a CSV file gets that separator.
    The header is written here, since DuckDB would change names that differ only in letter case.
    """
    if ending in PARQUET_ENDINGS:
        with import_arrow("parquet").ParquetWriter(file, schema) as writer:
            for part in parts:
                writer.write_table(part)
        return
    separator = "\t" if ending.startswith(".tsv") else comma_separator or ","
    with (
        # No name, or gzip would store the scratch file's.
        gzip.GzipFile("", "wb", 6, file) if ending.endswith(".gz") else nullcontext(file) as text,
        tempfile.TemporaryDirectory(prefix="fastvfa-") as folder,
    ):
        text.write(_header(schema.names, separator).encode())
        for part in parts:
            _write_rows(database, part, Path(folder, "rows"), separator, bool(comma_separator))
            with Path(folder, "rows").open("rb") as rows:
                shutil.copyfileobj(rows, text)


def _write_rows(
    database: Database, table: Table, path: Path, separator: str, decimal_comma: bool
) -> None:
    columns = {f"c{at}": _without_formulas(readable(x)) for at, x in enumerate(table.columns)}
    types = register(database, "part", columns)
    cells = [
        f"replace({cell}::VARCHAR, '.', ',')" if decimal_comma and kind == "DOUBLE" else cell
        for cell, kind in types.items()
    ]
    selected = ", ".join(cells)
    database.execute(
        f"COPY (SELECT {selected} FROM part) TO {literal(str(path))} (FORMAT csv, HEADER false, "
        f"DELIMITER {literal(separator)}, USE_TMP_FILE false)"
    )


def _without_formulas(column: Array) -> Array:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    pa, compute = import_arrow(), import_arrow("compute")
    if pa.types.is_fixed_size_binary(column.type):
        column = column.cast(pa.large_binary())
    if column.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return column
    formula = compute.match_substring_regex(column, r"^[-+=@\t\r]")
    if not compute.any(formula).as_py():
        return column
    number = compute.match_substring_regex(column, r"^[-+][0-9.,:]+([eE][-+]?\d+)?$")
    quoted = compute.binary_replace_slice(column, 0, 0, "'")
    return compute.if_else(compute.and_not(formula, number), quoted, column)


def _header(names: list[str], separator: str) -> str:
    """The first line, which ends as DuckDB's lines do."""
    line, cells = io.StringIO(), _without_formulas(import_arrow().array(names)).to_pylist()
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"
