"""Pictures. Each takes `ax=` and returns it, and tells things apart by shape as well as colour."""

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
