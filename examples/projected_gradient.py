"""A solver from outside the package: accelerated projected gradient on the box QP.

Run this file to see it cross-checked.
"""

import numpy as np
from scipy.optimize import brentq

from dualgap import cross_check, datasets
from dualgap.formulations import CSVM
from dualgap.kernels import RBF
from dualgap.solvers import Stop


def project(qp, point):
    """The nearest feasible point: each group is shifted until its clipped sum is right."""
    z = np.empty_like(point)
    for members, total in zip(qp.members(), qp.totals, strict=True):
        values, lower, upper = point[members], qp.lower[members], qp.upper[members]

        def excess(shift, values=values, lower=lower, upper=upper, total=total):
            return np.clip(values + shift, lower, upper).sum() - total

        reach = np.abs(values).max() + abs(total) + 1
        z[members] = np.clip(values + brentq(excess, -reach, reach, xtol=1e-15), lower, upper)
    return z


def projected_gradient(task):
    qp = task.box_qp
    Q = task.gram.block(qp.row, qp.row) + np.diag(qp.ridge)
    rate = 1 / np.linalg.eigvalsh(Q)[-1]
    z = ahead = qp.start(task.start)
    streak = 0
    for step in range(1, (task.goal.max_iter or 100_000) + 1):
        previous, z = z, project(qp, ahead - rate * (Q @ ahead + qp.linear))
        streak = 0 if (ahead - z) @ (z - previous) > 0 else streak + 1  # restart when overshooting
        ahead = z + streak / (streak + 3) * (z - previous)
        if step % 50 == 0 and task.reached(answer := task.answer(z, iterations=step)):
            return answer
    return task.answer(z, Stop.ITERATIONS, step)


if __name__ == "__main__":
    X, y = datasets.breast_cancer()
    print(cross_check(CSVM(C=1.0), X, y, kernel=RBF(gamma=0.1), extra=[projected_gradient]))
