"""How it is solved. Pass a name or one of these objects as `solver=`, or write your own."""

from dualgap._public.names import publish
from dualgap.core.goal import Stop
from dualgap.core.task import Answer, Step, Task
from dualgap.solvers.base import Solver
from dualgap.solvers.chunking import Chunking
from dualgap.solvers.conjugate import CG
from dualgap.solvers.derived.blocks import Blocks
from dualgap.solvers.derived.interior.solver import Interior
from dualgap.solvers.derived.newton.solver import Newton
from dualgap.solvers.derived.subspace import Subspace
from dualgap.solvers.direct import Direct
from dualgap.solvers.general import Cvxpy
from dualgap.solvers.generation import Generation
from dualgap.solvers.linear import Coordinate
from dualgap.solvers.low_rank import LowRank
from dualgap.solvers.smo import SMO
from dualgap.solvers.textbook import PairStep, TextbookSMO, smo_steps

__all__ = [
    "CG",
    "SMO",
    "Answer",
    "Blocks",
    "Chunking",
    "Coordinate",
    "Cvxpy",
    "Direct",
    "Generation",
    "Interior",
    "LowRank",
    "Newton",
    "PairStep",
    "Solver",
    "Step",
    "Stop",
    "Subspace",
    "Task",
    "TextbookSMO",
    "smo_steps",
]

publish(__name__)
