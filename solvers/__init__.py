"""The solvers, and what you need to write your own.

Pass one of these objects, or its name, as the `solver` of `solve`. Several of them work on a box
QP, which is a quadratic program whose variables have only bounds and fixed sums. An SVM's dual is
one, and `dualgap.problems.BoxQP` states the form.

See the guide `solvers.md`.
"""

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
