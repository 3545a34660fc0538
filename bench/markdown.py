"""Results as Markdown that also lines up in a terminal."""


def mebibytes(count: int) -> str:
    return f"{count / 2**20:.0f}"


def table(rows: list[dict[str, str]]) -> str:
    """Each row maps headings to cells. The first column holds names and the others numbers."""
    headings = list(rows[0])
    widths = [max(len(heading), *(len(row[heading]) for row in rows)) for heading in headings]

    def line(cells: list[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    return "\n".join(map(line, [headings, rule, *([row[heading] for heading in headings] for row in rows)]))
