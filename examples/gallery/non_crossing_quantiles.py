"""Non-crossing quantiles.

    minimise ½‖w‖² + C Σₖ Σ pinballₖ(y − fₖ)   subject to   fₖ(g) ≤ fₖ₊₁(g) on a grid

Quantiles that are fitted one at a time can cross. Fitted together, they can be kept in order.

Takeuchi, Le, Sears and Smola, "Nonparametric quantile estimation", Journal of Machine Learning
Research 7, 2006.
"""

from dataclasses import dataclass

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

from dualgap import solve
from dualgap.formulations import QuadraticFormulation, linear_model, named
from dualgap.kernels import RBF


@dataclass(frozen=True, eq=False)
class NonCrossing(QuadraticFormulation):
    grid: np.ndarray
    taus: tuple = (0.4, 0.5, 0.6)
    C: float = 10.0
    task = "regression"

    def primal(self, F, y, s):
        w, f, model = linear_model(F, outputs=len(self.taus))
        residual, tau = y[:, None] - f, np.array([self.taus])
        pinball = cp.maximum(cp.multiply(tau, residual), cp.multiply(tau - 1, residual))
        loss = cp.sum(s @ pinball)
        on_grid = f.at(self.grid)
        order = on_grid[:, :-1] <= on_grid[:, 1:]
        value = cp.sum_squares(w) / 2 + self.C * loss
        return cp.Problem(cp.Minimize(value), named(model=model, order=order))


def figure(ax):
    random = np.random.default_rng(3)
    x = random.uniform(-1, 1, (60, 1))
    y = np.sin(3 * x[:, 0]) + (0.3 + 0.25 * x[:, 0]) * random.normal(size=60)
    grid, taus = np.linspace(-1, 1, 101)[:, None], (0.1, 0.5, 0.9)
    quantiles = solve(NonCrossing(grid, taus), x, y, kernel=RBF(10.0)).predict(grid)
    ax.scatter(x, y, s=12, color="darkgrey", label="data")
    for values, tau, line in zip(quantiles.T, taus, (":", "-", "--"), strict=True):
        ax.plot(grid, values, line, label=f"τ = {tau}")
    ax.set(xlabel="x", ylabel="y")
    ax.legend()


if __name__ == "__main__":
    figure(plt.figure(layout="constrained").gca())
    plt.show()
