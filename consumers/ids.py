"""Ids as 64-bit hashes, which are the same in every process and release. `7`, `7.0` and `"7"` are one id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from consumers.values import as_text
from core.bins import Ints
from core.rows import NO_ID

_PLACEHOLDERS = np.array([xxh3_64_intdigest(text) for text in (b"", b"None", b"null", b"nan", b"NaN")], np.uint64)


def hashed_ids(column: pa.Array) -> Ints:
    text = pc.ascii_trim_whitespace(as_text(column).fill_null(""))
    if pc.any(pc.ends_with(text, ".0")).as_py():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    encoded = text.cast(pa.binary()).to_numpy(zero_copy_only=False).tolist()
    hashes = np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(encoded))
    return np.where(np.logical_or.reduce([hashes == each for each in _PLACEHOLDERS]), NO_ID, hashes.view(np.int64))
