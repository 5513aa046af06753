"""Logs in tables, read through DuckDB: sources → cells → episodes → `Transitions`."""

from fastvfa.data.tables.columns import Columns
from fastvfa.data.tables.log import Log, open_log

__all__ = ["Columns", "Log", "open_log"]
