"""Estimators with one machine: regressors and the one-class SVM."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, RegressorMixin

from dualgap import formulations
from dualgap._support.arrays import Floats, Labels, Rows
from dualgap._support.threads import thread_limit
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation, checked_formulation, trusted
from dualgap.core.instance import Instance
from dualgap.machines.gathering import gather
from dualgap.machines.training import Trainer
from dualgap.svm.base import KernelMachine


class _SingleMachine(KernelMachine):
    def _train(self, trainer: Trainer, data: Dataset, y: Any, sample_weight: Any) -> Self:
        instance = Instance.from_user(self._formulation(), data, y, sample_weight)
        previous = self._previous(data, 1)
        machines = trainer.train([instance], previous.machines() if previous else None)
        self._adopt(gather(machines, data))
        self._warn_of(machines)
        return self


class Regressor(RegressorMixin, _SingleMachine):  # type: ignore[misc]
    def fit(self, X: Rows, y: Any, sample_weight: ArrayLike | None = None, **given: Any) -> Self:
        """Train on rows `X` and targets `y`. `given` are the side data that the formulation takes."""
        several = not trusted(self._formulation()) and np.ndim(y) == 2 and np.shape(y)[1] > 1
        with thread_limit(self.n_jobs):
            trainer = self._trainer()
            data, y = self._training_data(X, y, given, y_numeric=True, multi_output=several)
            return self._train(trainer, data, y, sample_weight)

    def predict(self, X: Rows) -> Floats:
        values = self._values(X)
        return values[:, 0] if values.shape[1] == 1 else values

    def _measure_noise(self, X: Rows, y: Any) -> None:
        """LIBSVM's Laplace model of the errors: their mean held-out size, without wild ones."""
        model = self._model
        instance = Instance.from_user(self._formulation(), Dataset(X, model.kernels[0]), y, None)
        errors = np.abs(instance.y - self._trainer().held_out([instance], model.machines(), [0])[0])
        tame = errors[errors <= 5 * np.sqrt(2) * errors.mean()]
        self._adopt(replace(model, noise_scale=float(tame.mean())))


@dataclass(kw_only=True, repr=False, eq=False)
class SVR(Regressor):
    """ε-SVR, with the parameters and attributes of `sklearn.svm.SVR`."""

    C: float = 1.0
    epsilon: float = 0.1

    def _formulation(self) -> Formulation:
        return formulations.EpsilonSVR(self.C, self.epsilon)


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(Regressor):
    """ν-SVR, with the parameters and attributes of `sklearn.svm.NuSVR`."""

    nu: float = 0.5
    C: float = 1.0

    def _formulation(self) -> Formulation:
        return formulations.NuSVR(self.C, self.nu)


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVR(Regressor):
    """Least-squares SVR, with the parameters of `SVR` except `epsilon`."""

    C: float = 1.0

    def _formulation(self) -> Formulation:
        return formulations.LSSVR(self.C)


@dataclass(kw_only=True, repr=False, eq=False)
class LPSVR(Regressor):
    """Linear-programming SVR, with the parameters of `SVR`. Give `nu` to have ε chosen."""

    C: float = 1.0
    epsilon: float = 0.1
    nu: float | None = None

    def _formulation(self) -> Formulation:
        if self.nu is None:
            return formulations.LPSVR(self.C, self.epsilon)
        return formulations.NuLPSVR(self.C, self.nu)


@dataclass(repr=False, eq=False)
class FormulationRegressor(Regressor):
    """Any regression formulation, your own included, with the other parameters of `SVR`."""

    formulation: Any = None

    def _formulation(self) -> Formulation:
        return checked_formulation(self.formulation or formulations.EpsilonSVR(), "regression")


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, _SingleMachine):  # type: ignore[misc]
    """The one-class SVM, with the parameters and attributes of `sklearn.svm.OneClassSVM`."""

    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return formulations.OneClass(self.nu)

    def fit(
        self, X: Rows, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        with thread_limit(self.n_jobs):
            return self._train(self._trainer(), self._training_data(X)[0], None, sample_weight)

    def decision_function(self, X: Rows) -> Floats:
        return self._values(X)[:, 0]

    def score_samples(self, X: Rows) -> Floats:
        return self.decision_function(X) + self.offset_

    def predict(self, X: Rows) -> Labels:
        return np.where(self.decision_function(X) >= 0, 1, -1)

    @property
    def offset_(self) -> Floats:
        return -self.intercept_
