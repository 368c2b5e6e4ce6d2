"""What is solved. Each formulation states its primal, its dual and its solver form separately."""

from dualgap.core.formulation import Formulation, LinearFormulation, QuadraticFormulation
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
    "EpsilonSVR",
    "Formulation",
    "LinearFormulation",
    "NuLPSVR",
    "NuSVM",
    "NuSVR",
    "OneClass",
    "OneNormSVM",
    "QuadraticFormulation",
    "SparseMixture",
    "linear_model",
    "named",
]
