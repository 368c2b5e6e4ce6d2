"""Pictures of models and of their optimisation, which tell things apart by shape and by colour.

Each takes Matplotlib axes as `ax=`. See the guide `pictures.md`.
"""

from dualgap.plot.diagnostics import convergence, influence, kkt, path, search, sparsity
from dualgap.plot.models import boundary, regions, smo_animation, tube

__all__ = [
    "boundary",
    "convergence",
    "influence",
    "kkt",
    "path",
    "regions",
    "search",
    "smo_animation",
    "sparsity",
    "tube",
]
