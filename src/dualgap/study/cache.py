"""A folder of finished runs. Each is known by the problem that it solves, and not by any name."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from dualgap import __version__
from dualgap._support.behaviour import UnknownError, behaviour_digest
from dualgap._support.storage import PathLike, write_text
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation
from dualgap.core.identity import statement_digest
from dualgap.core.instance import Instance
from dualgap.core.methods import by_hand, is_vouched
from dualgap.errors import DualgapWarning, InputError
from dualgap.inputs.given import taken_by
from dualgap.study.runs import Data, Row, Run
from dualgap.svm import FormulationClassifier
from dualgap.svm.base import KernelMachine


class Cache:
    """With no folder it keeps nothing."""

    def __init__(self, folder: PathLike | None, datasets: Mapping[str, Data]) -> None:
        self._folder, self._datasets = folder, datasets
        self._digests = {name: data.digest for name, data in datasets.items() if folder is not None}
        self._warned: set[str] = set()

    def file(self, run: Run) -> Path | None:
        """None if the run cannot be told from others."""
        if self._folder is None:
            return None
        try:
            key = _key(run, self._datasets[run.data], self._digests[run.data])
        except UnknownError as error:
            self._warn(
                f"the runs of {run.method} are not cached, as a change to them would not show: {error}"
            )
            return None
        return Path(self._folder) / f"{key[:24]}.json"

    def read(self, file: Path | None) -> Row | None:
        with suppress(OSError, ValueError):
            return json.loads(file.read_text(encoding="utf-8")) if file else None
        return None

    def write(self, file: Path | None, row: Row) -> None:
        if file is None or row["error"]:  # a failure is tried again
            return
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_text(file, json.dumps(row))
        except (OSError, InputError) as error:  # a study is worth more than its cache
            reason = getattr(error, "strerror", None) or "it is read-only"
            self._warn(f"the cache {self._folder} cannot be written ({reason}); the study goes on")

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, DualgapWarning, stacklevel=4)


def _key(run: Run, data: Data, digest: str) -> str:
    """A formulation of the user's own enters by its statements, and all else as it is."""
    method: Any = run.method
    is_bare, stated = isinstance(method, Formulation), None
    formulation = method if is_bare else getattr(method, "formulation", None)
    is_own = isinstance(formulation, Formulation) and not is_vouched(formulation)
    try:
        method = method if is_bare else clone(method)
        if is_own and (is_bare or isinstance(method, KernelMachine)):
            stated = [list(_statements(each, run, data)) for each in _settings(run)]
            method = None if is_bare else method.set_params(formulation=None)
    except Exception as error:  # a user's primal can raise anything, and its run will say so
        raise UnknownError(f"{type(error).__name__}: {error}") from None
    settings = replace(run, method=method, data=digest)
    return behaviour_digest([__version__, settings, stated], _refuse_unstated)


def _refuse_unstated(part: Any) -> None:
    if isinstance(part, Formulation) and not is_vouched(part):
        raise UnknownError(f"it holds {part} where its primal cannot be read beforehand")


def _settings(run: Run) -> Iterator[Any]:
    """The formulation or the estimator at each point of its grid."""
    if isinstance(run.method, Formulation):
        own = {name: each for name, each in run.grid.items() if name not in ("kernel", "gamma")}
        yield from (run.method.with_parameters(**each) for each in ParameterGrid(own))
    else:
        yield from (clone(run.method).set_params(**each) for each in ParameterGrid(dict(run.grid)))


def _statements(method: Any, run: Run, data: Data) -> Iterator[Any]:
    """What each of the method's machines states on the training rows."""
    formulation = method if isinstance(method, Formulation) else method.formulation
    yield formulation.task, formulation.labels, formulation.log_odds
    yield behaviour_digest(getattr(formulation.prediction, "__func__", formulation.prediction))
    if type(formulation).prediction is not Formulation.prediction:  # it may read any parameter
        yield behaviour_digest(formulation._attributes())
    if names := sorted(by_hand(formulation)):
        yield behaviour_digest([getattr(formulation, name) for name in names])
    taken = taken_by(formulation.primal, data.given)
    given = {name: each[run.train] for name, each in taken.items()}
    rows, y = Dataset(run.rows(data, run.train), run.kernel, given), data.y[run.train]
    if formulation.task == "classification":
        classifier = FormulationClassifier(method) if method is formulation else method
        labelling, row_class, weights = classifier._labelling(y, np.ones(len(y)))
        costs = weights * labelling.class_weight[row_class]
        posed = classifier._instances(rows, labelling, row_class, costs)
    else:
        posed = [Instance.from_user(formulation, rows, y, None)]
    yield from (statement_digest(each) for each in posed if isinstance(each, Instance))
