"""The rows of totals that a spreadsheet has at its foot. They can pass for predictions, as `Average,0.43,1` does."""

import os
import re
from collections import Counter
from typing import IO

_TAIL_BYTES = 1 << 16
_WORDS = (
    "(?:grand |sub)?totals?|sum|count|average|avg|mean|median"
    "|summe|gesamt(?:summe|ergebnis)?|ergebnis|mittelwert|somme|moyenne|suma|soma|promedio|totale|totaal"
)


def cut_totals(text: IO[bytes], separator: str) -> list[str]:
    """Gives their titles. A word that also heads a row shortly before them is data, such as a segment's name."""
    start = text.seek(max(text.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    lines, mark = text.read().splitlines(keepends=True), re.escape(separator)
    heading = re.compile(rf'[ "{mark}]*({_WORDS})[ :"]*{mark}'.encode(), re.IGNORECASE)
    titles = [found[1].decode() if (found := heading.match(line)) else "" for line in lines]
    uses, cut = Counter(titles), list[str]()
    while lines and ((titles[-1] and uses[titles[-1]] == 1) or not lines[-1].strip(f" \n{separator}".encode())):
        lines.pop()
        cut.insert(0, titles.pop())
    text.seek(text.truncate(start + sum(map(len, lines))))
    return list(filter(None, cut))
