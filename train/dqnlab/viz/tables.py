"""Rows of numbers and text as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any


def to_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """The first row's keys are the columns. None and nan are empty cells."""
    writer = csv.writer(text := io.StringIO())
    columns = list(rows[0]) if rows else []
    writer.writerows([map(_cell, columns), *([_cell(row.get(name)) for name in columns] for row in rows)])
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")):
        return f"'{value}"  # a spreadsheet would run text that begins like a formula
    return None if value != value else value
