import tempfile

import numpy as np
import pytest

from core.errors import InputError
from monitor.replay import spill
from monitor.replay.spill import Cursor, Sorter, Tape, packed


@pytest.fixture(autouse=True)
def little_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(spill, "HELD_BYTES", 2000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.parametrize("order", [np.asarray, np.sort, lambda keys: np.sort(keys)[::-1]])
@pytest.mark.parametrize("distinct", [1, 7, 10**9])
def test_it_sorts_stably_in_small_batches_and_names_no_file(order, distinct, tmp_path):
    keys, sorter = order(np.random.default_rng(0).integers(distinct, size=6000)), Sorter()
    for places in np.array_split(np.arange(len(keys)), 100):
        sorter.add(packed(key=keys[places], place=places))
    cursor, middle = Cursor(sorter), int(np.median(keys))
    early, late = list(cursor.through(middle)), list(cursor.through(distinct))
    np.testing.assert_array_equal(np.concatenate(early + late)["place"], np.argsort(keys, kind="stable"))
    assert sum(map(len, early)) == (keys <= middle).sum()
    assert max(batch.nbytes for batch in early + late) <= spill.HELD_BYTES
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [10, 50_000])
def test_a_tape_gives_any_places(count):
    tape, wanted = Tape(), np.random.default_rng(0).integers(count, size=300)
    for part in np.array_split(np.arange(count), 5):
        tape.append(packed(pair=np.c_[part, -part]))
    np.testing.assert_array_equal(tape.take(wanted)["pair"], np.c_[wanted, -wanted])


def test_a_temporary_folder_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="TMPDIR"):
        Tape().append(packed(key=np.arange(1000)))
