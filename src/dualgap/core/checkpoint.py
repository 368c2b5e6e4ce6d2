"""Coefficients saved during a solve, to resume from. The format is in docs/files.md."""

import copy
import json
import math
import threading
import time
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from importlib.metadata import version
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices, Rows
from dualgap._support.storage import atomic_write, check_writable
from dualgap.core.identity import describe, digest, rows_digest, statement_digest
from dualgap.core.instance import Instance
from dualgap.core.start import Start
from dualgap.errors import DualgapWarning, InputError

FORMAT, VERSION = "dualgap-checkpoint", 2
# Seconds between writes; more where that keeps them under a fiftieth of the time.
_LEAST_INTERVAL, _INTERVAL_PER_WRITE = 1.0, 50
_PROBED_ROWS = 8
# The machines' arrays are stored end to end, and their lengths under a second name.
_LENGTHS = {"rows": "counts", "coef": "counts", "notes": "note_counts"}


def _column_digest(column: Rows) -> str:
    if column.dtype.kind in "OUS":
        return str(zlib.crc32(repr(column.tolist()).encode()))
    return rows_digest(column.reshape(column.shape[0], -1).astype(float))


def _targets_digest(instance: Instance) -> str:
    columns = "".join(map(_column_digest, instance.given.values()))
    return digest(instance.kept, instance.y + 0.0, instance.s) + columns


def _identity(
    instances: Sequence[Instance], approximations: Sequence[str | None]
) -> dict[str, list[str]]:
    """What decides the optimum. The accuracy asked for, and the way to it, may change."""
    return {
        "rows X": [rows_digest(instances[0].data.rows)],
        "labels or weights": [_targets_digest(each) for each in instances],
        "parameters": [describe(each.formulation) for each in instances],
        "kernel": [describe(each.data.kernel) for each in instances],
        "rank": [each or "exact" for each in approximations],
    }


def _statements(instances: Sequence[Instance]) -> dict[str, list[str]]:
    """For primals of a user's own, under the release of CVXPY whose expressions were read."""
    copies = [copy.copy(each) for each in instances]  # one that has been read cannot go to a worker
    if not all(each.prover.takes_witness for each in copies):
        return {}
    return {f"cvxpy {version('cvxpy')}": [statement_digest(each) for each in copies]}


def _probe(instances: Sequence[Instance]) -> Floats:
    """A few values of each kernel, because a function's name does not pin it down."""
    datasets = dict.fromkeys(each.data for each in instances)
    rows = np.linspace(0, instances[0].data.size - 1, _PROBED_ROWS).astype(np.int64)
    return np.array([data.gram.block(rows, rows) for data in datasets])


class Slot:
    """One machine's place in a checkpoint: its non-zero `coef`, which `rows` of the data they are
    on, and whatever `notes` its solver needs to resume.
    """

    is_guarded, _guarded_until = False, -math.inf

    def __init__(self, checkpoint: "Checkpoint", instance: Instance) -> None:
        self._checkpoint, self._instance, self.filled = checkpoint, instance, False
        self.rows, self.coef, self.notes = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)

    @property
    def fits(self) -> bool:
        size = self._instance.on_all_rows(np.zeros(self._instance.shape)).size
        return bool((self.rows < size).all())

    def start(self, otherwise: Start | None) -> Start | None:
        """What was saved, with the coefficients on all rows of the data."""
        if not self.filled:
            return otherwise
        coef = self._instance.on_all_rows(np.zeros(self._instance.shape))
        coef.flat[self.rows] = self.coef
        return Start(coef, self.notes if len(self.notes) else None)

    def restore(self, rows: Indices, coef: Floats, notes: Floats) -> None:
        self.rows, self.coef, self.notes, self.filled = rows, coef, notes, True

    def guard(self, until: float = -math.inf) -> None:
        """For a solver that does not begin at what is saved: only a finished run may replace that,
        or one that has found a primal value below `until`.
        """
        self.is_guarded, self._guarded_until = self.filled, until

    def lift_guard_if_better(self, primal: float) -> None:
        self.is_guarded = self.is_guarded and not primal < self._guarded_until

    @property
    def is_due(self) -> bool:
        return not self.is_guarded and time.monotonic() >= self._checkpoint.due

    def keep(self, coef: Floats, notes: Floats | None = None) -> None:
        """Remember coefficients on the instance's rows, and write the file if that is due."""
        whole, checkpoint = self._instance.on_all_rows(coef), self._checkpoint
        with checkpoint.lock:
            notes = self.notes if notes is None else notes
            self.restore(np.flatnonzero(whole), whole[whole != 0], notes)
            checkpoint.unwritten = True
            if self.is_due:
                checkpoint.write()


class Checkpoint:
    """One file for all the machines of a fit. Entering gives their slots by number; without a
    path there are none.
    """

    def __init__(
        self, path: Any, instances: Sequence[Instance], approximations: Sequence[str | None]
    ) -> None:
        self._path, self._slots, self.unwritten = path, dict[int, Slot](), False
        if path is None:
            return
        if not isinstance(path, str | PathLike):
            raise InputError(f"checkpoint must be a path, got {path!r}")
        check_writable(path)
        self._slots = {number: Slot(self, each) for number, each in enumerate(instances)}
        self._identity, self._probe = _identity(instances, approximations), _probe(instances)
        self._statements = _statements(instances)
        # An empty file, such as a fresh temporary one, counts as no file.
        if Path(path).exists() and Path(path).stat().st_size:
            self._read()
        self.lock, self.due = threading.Lock(), time.monotonic() + _LEAST_INTERVAL

    def __enter__(self) -> dict[int, Slot]:
        return self._slots

    def __exit__(self, *_: object) -> None:
        if self.unwritten:
            with self.lock:
                self.write()

    def write(self) -> None:
        """The caller holds the lock."""
        began, filled = time.monotonic(), [n for n, slot in self._slots.items() if slot.filled]
        known_by = {"problem": self._identity, "statements": self._statements}
        manifest = json.dumps({"format": FORMAT, "version": VERSION, **known_by})
        arrays: dict[str, Any] = {"manifest": np.frombuffer(manifest.encode(), np.uint8)}
        for name, lengths in _LENGTHS.items():
            parts = [getattr(self._slots[number], name) for number in filled]
            arrays[name], arrays[lengths] = np.concatenate(parts), [len(each) for each in parts]
        try:
            with atomic_write(self._path) as file:
                np.savez(file, probe=self._probe, machines=filled, **arrays)
        except (OSError, InputError) as error:  # a fit is worth more than its checkpoint
            message = f"the checkpoint {self._path} could not be written ({error}); the fit goes on"
            warnings.warn(message, DualgapWarning, stacklevel=1)
        self.unwritten, now = False, time.monotonic()
        self.due = now + max(_LEAST_INTERVAL, _INTERVAL_PER_WRITE * (now - began))

    def _read(self) -> None:
        advice = "It is left as it is: delete it, or give another path"
        try:
            with open(self._path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
                stored = dict(archive)
            manifest = json.loads(stored["manifest"].tobytes())
            known = manifest["format"] == FORMAT and manifest["version"] <= VERSION
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
            raise InputError(
                f"{self._path} is damaged, or is not a dualgap checkpoint ({error}). {advice}"
            ) from None
        if not known:
            raise InputError(f"{self._path} is from a later release; upgrade dualgap. {advice}")
        if difference := self._difference(manifest, stored["probe"]):
            raise InputError(f"{self._path} is for another problem: {difference}. {advice}")
        parts = [
            np.split(stored[name], stored[lengths].cumsum()[:-1])
            for name, lengths in _LENGTHS.items()
        ]
        for number, rows, coef, notes in zip(stored["machines"].tolist(), *parts, strict=True):
            self._slots[number].restore(rows, coef, notes)
        if not all(slot.fits for slot in self._slots.values()):
            raise InputError(f"{self._path} is for another problem: it has more outputs. {advice}")

    def _difference(self, manifest: dict[str, Any], probe: Floats) -> str | None:
        """What a primal states decides where both sides have it, and otherwise its description."""
        problem, stated = manifest["problem"], manifest.get("statements", {})
        comparable = bool(stated) and stated.keys() == self._statements.keys()
        for name, ours in self._identity.items():
            if name == "parameters" and comparable and stated == self._statements:
                continue
            for then, now in zip_longest(problem[name], ours):
                if then != now:
                    digested = name in ("rows X", "labels or weights")
                    return f"the {name} differ" if digested else f"it has {then}, not {now}"
        if comparable and stated != self._statements:
            return "its primal had other terms, constraints or constants"
        close = 1e-9 * np.abs(probe).max()
        if probe.shape != self._probe.shape or np.abs(probe - self._probe).max() > close:
            return "the kernel gives other values"
        return None
