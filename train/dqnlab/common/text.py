"""Numbers and tables, as they are shown."""

import math


def number(value: float, digits: int = 4) -> str:
    """With so many significant digits, so that 0.04123 and 215.2 both say something."""
    is_large = math.isfinite(value) and 10 ** (digits - 1) <= abs(value) < 1e15
    return f"{value:,.0f}" if is_large else f"{value:,.{digits}g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    """As Markdown, which reads as well on a terminal as in a report."""
    cells = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
