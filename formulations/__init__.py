"""The problems that `solve` takes, and the base classes for writing your own.

A formulation is a convex program for the model f(x) = wᵀφ(x) + b, where φ is the kernel's feature
map. Each entry states its primal, in which (t)₊ means max(t, 0). The classic SVMs also have a dual
written by hand. For the others, the dual is derived from the primal.

See the guide `formulations.md`.
"""

from dualgap._public.names import publish
from dualgap.core.formulation import Formulation, LinearFormulation, QuadraticFormulation
from dualgap.formulations.catalogue import (
    CrammerSinger,
    FairSVM,
    Huber,
    Logistic,
    Ordinal,
    Quantile,
    Ranking,
    RobustSVM,
    SquaredHinge,
    SVMPlus,
)
from dualgap.formulations.classification import CSVM, NuSVM
from dualgap.formulations.description import SVDD, SparseMixture
from dualgap.formulations.least_squares import LSSVM, LSSVR
from dualgap.formulations.linear_programs import LPSVR, NuLPSVR, OneNormSVM
from dualgap.formulations.modelling import linear_model, named
from dualgap.formulations.novelty import OneClass
from dualgap.formulations.regression import EpsilonSVR, NuSVR

__all__ = [
    "CSVM",
    "LPSVR",
    "LSSVM",
    "LSSVR",
    "SVDD",
    "CrammerSinger",
    "EpsilonSVR",
    "FairSVM",
    "Formulation",
    "Huber",
    "LinearFormulation",
    "Logistic",
    "NuLPSVR",
    "NuSVM",
    "NuSVR",
    "OneClass",
    "OneNormSVM",
    "Ordinal",
    "QuadraticFormulation",
    "Quantile",
    "Ranking",
    "RobustSVM",
    "SVMPlus",
    "SparseMixture",
    "SquaredHinge",
    "linear_model",
    "named",
]

publish(__name__)
