"""Tables for a terminal and for Markdown. Not rich's, which would take a third of a check's time."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from ..planner.findings import printable

_COLOURS = {"error": 31, "warning": 33, "note": 36, "bold": 1}


def styled(text: str, style: str) -> str:
    return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text


def markdown_text(text: str) -> str:
    """Inert, whatever the user wrote: no link, tag, mention or new cell. Pairs of backticks still mark code."""
    safe = re.sub(r"[^\w\s`,;'\"=%+/?.()-]|_|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(text))
    # GitHub finds mentions and references after it has decoded the text.
    safe = re.sub("&#(64|35);", "\\g<0>&#8203;", safe)
    return re.sub("`([^`]*)`", r"<code>\1</code>", safe).replace("`", "&#96;")


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()
    """The columns of figures."""

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.head, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(widths[at]) if at in self.right else cell.ljust(widths[at]) for at, cell in enumerate(row)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([styled(lines[0], "bold"), *lines[1:]])

    def markdown(self) -> str:
        rule = ["--:" if at in self.right else "---" for at in range(len(self.head))]
        head, *rows = ([markdown_text(cell) for cell in row] for row in (self.head, *self.rows))
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
