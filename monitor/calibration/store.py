"""Numbered calibrators for each model version. A file, once written, never changes.

The one in use is the pinned one, or else the newest. docs/calibration.md gives the layout.
"""

import hashlib
import random
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from consumers.wall_clock import now_ms
from core.errors import InputError
from monitor.calibration.format import StoredCalibrator, UnusableFileError, decode, decode_pin, encode, encode_pin
from monitor.calibration.store_files import StoreError, StoreFiles

__all__ = ["CalibratorStore", "Listing", "StoreError", "StoredCalibrator", "UnusableFileError", "describe"]

_PIN = "pin.json"
_CLAIM_ATTEMPTS = 50


@dataclass(frozen=True)
class Listing:
    """What one model version's folder holds. Two are equal while no file has changed."""

    stamps: dict[int, str]  # by number, oldest first
    pin_stamp: str | None


class CalibratorStore:
    def __init__(self, location: str | Path) -> None:
        self._files = StoreFiles(location)

    def __str__(self) -> str:
        return self._files.shown

    def publish(self, draft: StoredCalibrator) -> StoredCalibrator:
        """Give the draft its number and time, and keep it."""
        folder = _folder(draft.model, draft.version)
        stored = replace(draft, number=self._claim(folder), created_ms=now_ms())
        self._files.write(_file(folder, stored.number), encode(stored), may_replace=False)
        return stored

    def prune(self, model: str, version: str, kept: int) -> None:
        """Remove the refits that are neither pinned nor among the newest. What a person made always stays."""
        folder, pinned = _folder(model, version), self.pinned(model, version)
        for number in (number for number in list(self._listing(folder).stamps)[:-kept] if number != pinned):
            with suppress(UnusableFileError):
                if self._load(folder, number).seen_until_ms is not None:
                    self._files.remove(_file(folder, number))
                    for marker in self._files.stamps(f"{folder}/claims"):
                        if _claimed([marker]) == [number]:
                            self._files.remove(f"{folder}/claims/{marker}")

    def listing(self, model: str, version: str) -> Listing:
        return self._listing(_folder(model, version))

    def load(self, model: str, version: str, number: int) -> StoredCalibrator:
        return self._load(_folder(model, version), number)

    def history(self, model: str, version: str) -> Iterator[StoredCalibrator]:
        """The readable calibrators, newest first."""
        return self._history(_folder(model, version))

    def models(self) -> list[tuple[str, str]]:
        """Every (model, version) that has a readable calibrator."""
        folders = [folder for model in self._subfolders("") for folder in self._subfolders(f"{model}/")]
        newest = (next(self._history(folder), None) for folder in folders)
        return sorted((stored.model, stored.version) for stored in newest if stored)

    def version_with_digest(self, model: str, digest: str) -> str | None:
        """The model version that was first given a calibrator from this reference."""
        stored = (each for folder in self._subfolders(f"{_name(model)}/") for each in self._history(folder))
        matches = [(each.created_ms, each.version) for each in stored if each.digest == digest]
        return min(matches)[1] if matches else None

    def pinned(self, model: str, version: str) -> int | None:
        if self.listing(model, version).pin_stamp is None:
            return None
        name = f"{_folder(model, version)}/{_PIN}"
        return decode_pin(self._files.read(name), f"{self}/{name}")

    def pin(self, model: str, version: str, number: int) -> None:
        if number not in self.listing(model, version).stamps:
            raise InputError(f"{describe(model, version)} has no calibrator {number} in {self}")
        self.load(model, version, number)  # a damaged one is refused here, where someone is looking
        self._files.write(f"{_folder(model, version)}/{_PIN}", encode_pin(number), may_replace=True)

    def unpin(self, model: str, version: str) -> bool:
        """Follow the newest again. False if there was no pin."""
        was_pinned = self.listing(model, version).pin_stamp is not None
        if was_pinned:
            self._files.remove(f"{_folder(model, version)}/{_PIN}")
        return was_pinned

    def roll_back(self, model: str, version: str) -> int:
        """Pin the readable calibrator before the one in use, and return its number."""
        pinned = self.pinned(model, version)
        usable = (each.number for each in self.history(model, version) if pinned is None or each.number <= pinned)
        in_use, earlier = next(usable, None), next(usable, None)
        if earlier is None:
            lack = "no calibrator" if in_use is None else f"no calibrator before {in_use}"
            raise InputError(f"cannot roll back: {describe(model, version)} has {lack} in {self}")
        self.pin(model, version, earlier)
        return earlier

    def _claim(self, folder: str) -> int:
        """A number that no other writer has.

        Few backends can create a file only if it is absent. So each writer leaves a marker and then looks: of two
        that want one number, at least the later sees the other, and withdraws. A winner's marker stays for good.
        """
        claims = f"{folder}/claims"
        for attempt in range(_CLAIM_ATTEMPTS):
            number = 1 + max([0, *self._listing(folder).stamps, *_claimed(self._files.stamps(claims))])
            marker = f"{claims}/{number:08}.{uuid.uuid4().hex}"
            self._files.touch(marker)
            if _claimed(self._files.stamps(claims)).count(number) == 1:
                return number
            self._files.remove(marker)
            time.sleep(random.uniform(0, 0.01 * (attempt + 1)))
        raise StoreError(f"cannot claim a calibrator number in {self}: too many writers, or its listings lag")

    def _listing(self, folder: str) -> Listing:
        stamps = self._files.stamps(folder)
        numbered = sorted(name for name in stamps if re.fullmatch(r"[0-9]{8}\.json", name))
        return Listing({int(name[:8]): stamps[name] for name in numbered}, stamps.get(_PIN))

    def _load(self, folder: str, number: int) -> StoredCalibrator:
        name = _file(folder, number)
        stored = decode(self._files.read(name), f"{self}/{name}")
        if _file(_folder(stored.model, stored.version), stored.number) != name:
            owner = describe(stored.model, stored.version)
            raise UnusableFileError(f"{self}/{name} is misplaced: it is calibrator {stored.number} of {owner}")
        return stored

    def _history(self, folder: str) -> Iterator[StoredCalibrator]:
        for number in reversed(self._listing(folder).stamps):
            with suppress(UnusableFileError):
                yield self._load(folder, number)

    def _subfolders(self, prefix: str) -> list[str]:
        return [prefix + name for name in self._files.stamps(prefix) if re.fullmatch(r"[a-z0-9-]*_[0-9a-f]{16}", name)]


def describe(model: str, version: str) -> str:
    return f"model {model!r}" + (f" version {version!r}" if version else "")


def _name(text: str) -> str:
    """Safe on every file system, case-blind ones too. The start is for people; the hash tells names apart."""
    readable = "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:40]
    return f"{readable}_{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:16]}"


def _folder(model: str, version: str) -> str:
    return f"{_name(model)}/{_name(version)}"


def _file(folder: str, number: int) -> str:
    return f"{folder}/{number:08}.json"


def _claimed(markers: Iterable[str]) -> list[int]:
    return [int(marker[:8]) for marker in markers if re.match(r"[0-9]{8}\.", marker)]
