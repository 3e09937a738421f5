"""The rows of totals that a spreadsheet has at its foot. They can pass for predictions, as `Average,0.43,1` does."""

import os
import re
from itertools import islice
from typing import IO

_TAIL_BYTES = 1 << 16
_WORDS = (
    "(?:grand |sub)?totals?|sum|count|average|avg|mean|median"
    "|summe|gesamt(?:summe|ergebnis)?|ergebnis|mittelwert|somme|moyenne|suma|soma|promedio|totale|totaal"
)


def cut_totals(text: IO[bytes], separator: str) -> list[str]:
    """Gives their titles. A word that also heads another row is data, such as a segment's name."""
    start = text.seek(max(text.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    lines, mark, cut = text.read().splitlines(keepends=True), re.escape(separator), list[str]()
    heading = re.compile(rf'[ "{mark}]*({_WORDS})[ :"]*{mark}'.encode(), re.IGNORECASE)
    while lines:
        if (title := _title(heading, lines[-1])) and _is_only_use(title, heading, text):
            cut.insert(0, title.decode())
        elif lines[-1].strip(f" \n{separator}".encode()):
            break
        lines.pop()
    text.seek(text.truncate(start + sum(map(len, lines))))
    return cut


def _title(heading: re.Pattern[bytes], line: bytes) -> bytes | None:
    """A line with an odd quote is part of a longer value."""
    found = heading.match(line)
    return found[1] if found and not line.count(b'"') % 2 else None


def _is_only_use(title: bytes, heading: re.Pattern[bytes], text: IO[bytes]) -> bool:
    text.seek(0)
    uses = (line for line in text if title in line and _title(heading, line) == title)
    return len(list(islice(uses, 2))) == 1
