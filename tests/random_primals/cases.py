"""A drawn primal as a formulation with its data."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from dualgap.formulations import QuadraticFormulation, linear_model, named

from .compose import compose
from .draft import Draft


def product_model(rows, name, kernel, intercept, outputs):
    options = {} if kernel is None else {"kernel": kernel.for_dualgap()}
    return linear_model(rows, name, intercept=intercept, outputs=outputs, **options)


def explicit_model(rows, name, kernel, intercept, outputs):
    """What `linear_model` states, with nothing from the product."""
    features = rows if kernel is None else kernel.features(rows)
    columns = () if outputs is None else (outputs,)
    suffix = "" if name == "w" else f"_{name}"
    w = cp.Variable((features.shape[1], *columns), name=name)
    f = cp.Variable((features.shape[0], *columns), name=f"f{suffix}")
    b = cp.Variable(columns, name=f"b{suffix}") if intercept else 0
    return w, f, f == features @ w + b


@dataclass(frozen=True)
class RandomPrimal(QuadraticFormulation):
    """It holds only the keywords of `draw`, and writes the primal afresh at every call."""

    seed: int = 0
    units: str = "raw"
    idle: bool = False
    respelt: bool = False

    def primal(self, F, y, s, **given):
        d = Draft(self.seed, self.units, respelt=self.respelt, given=given)
        objective = compose(d, product_model, F, y, s, idle=self.idle)
        constraints = named(**d.constraints) if self.seed % 4 else list(d.constraints.values())
        return cp.Problem(objective, constraints)


class RandomRegression(RandomPrimal):
    task = "regression"


class RandomBinary(RandomPrimal):
    task = "classification"


class RandomClasses(RandomPrimal):
    task = "classification"
    labels = "classes"


FORMULATIONS = {"regression": RandomRegression, "binary": RandomBinary, "classes": RandomClasses}


@dataclass(frozen=True)
class Case:
    formulation: RandomPrimal
    X: np.ndarray
    y: np.ndarray
    options: dict
    factor: float  # the optimum over that of the standard problem
    description: tuple


def draw(seed, *, units="raw", idle=False, respelt=False):
    """The seed's problem, which is the same under every keyword up to `Case.factor`."""
    d = Draft(seed, units, respelt=respelt)
    sample = d.sample
    y = sample.y * d.units.target if sample.kind == "regression" else sample.y
    # Writing the primal once makes the side columns and the description.
    compose(d, explicit_model, sample.X, y, sample.s, idle=idle)
    if d.units.raw:
        d.description.append("units: wild" if d.units.wild else "units: mild")
    if d.units.target != 1:
        d.description.append("units: of the targets")
    formulation = FORMULATIONS[sample.kind](seed, units, idle, respelt)
    kernel = sample.kernel.for_dualgap()
    options = {"kernel": kernel, "sample_weight": sample.weights, "given": d.given}
    return Case(formulation, sample.X, y, options, d.units.objective, tuple(d.description))
