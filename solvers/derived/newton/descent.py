"""Newton steps on the smoothed risk, and the moves of its bands between them."""

from __future__ import annotations

import math

import numpy as np

from dualgap._support.arrays import Floats, dot
from dualgap._support.threads import abandoned_after, raise_if_cancelled
from dualgap.proof.layered import LayeredRisk, Outline
from dualgap.proof.layers import Layers, Plane
from dualgap.proof.slopes import OF_INEQUALITY
from dualgap.solvers.derived.newton.hessian import Hessian
from dualgap.solvers.derived.newton.smoothing import first_bands, size_of_f
from dualgap.solvers.derived.newton.space import Direction, Root, Space
from dualgap.solvers.derived.newton.tangent import Tangent
from dualgap.solvers.krylov import ConjugateGradients

# Newton's system counts as solved once a direction promises under this share of the gain.
_LITTLE_GAIN = 1e-2
# A smoothed problem counts as solved once a step gains under this share of the slopes' travel.
_SOLVED = 0.05
_FIRST_WIDTH = 2.0
# After the bands have moved, the Hessian looks this many of their widths ahead.
_FIRST_REACH = 0.5
# A band narrows after a smoothed problem that took few steps, but not beyond this factor in all.
_SHARPENING, _FEW_STEPS, _SHARPEST = 4.0, 8, 1e8


class Descent:
    """The point (p, ξ), the models' outputs g, and the risk's tangent `here`.

    Attributes:
        gradient, slopes_in_x: The smoothed objective's, in p and in ξ.
        primal: The objective without smoothing, whether or not the constraints hold.
        gain: What the last step's quadratic model promised.
    """

    def __init__(
        self,
        risk: LayeredRisk,
        space: Space,
        coef: Floats | None,
        x: Floats | None,
        touch: Floats | None,
        *,
        like: Descent | None = None,
    ) -> None:
        self._risk, self._outline, self.space = risk, (outline := risk.outline), space
        self._at_origin = risk.layers.constant + risk.layers.V[:, outline.own] @ outline.origin
        self._costs = risk.layers.costs[: risk.size]
        self._pulled = space.pulled_through(outline.on_g)
        self._pulled_costs = space.pulled(self._costs) if self._costs.any() else 0.0
        self.p, self.g = space.start(coef)
        self.x = np.linalg.solve(
            outline.mixing, (outline.origin if x is None else x) - outline.origin
        )
        self._layers = self._smoothed(touch)
        self.is_stiff, self.gain = any(self.bands), math.inf
        self._sharpness, self._steps_in_band = np.ones(len(self.bands)), 0
        self._damping_rows, self._reach = 1.0, 0.0
        if like is not None:
            self._take_bands(like)
        self.move_to(self.g)

    def _take_bands(self, other: Descent) -> None:
        """From a sample of the rows. A layer that is not the rows' own keeps its band and slopes.

        The rows' own go two stages back: in a band that is narrow beside the sample's error,
        steps are short.
        """
        self._reach = _FIRST_REACH
        for number, (band, theirs) in enumerate(zip(self.bands, other.bands, strict=True)):
            if band is None or theirs is None:
                continue
            sharpness = other._sharpness[number]
            if band.centre.shape == theirs.centre.shape:
                band.centre = theirs.centre
            else:
                sharpness = max(sharpness / _SHARPENING**2, 1.0)
            band.sigma, self._sharpness[number] = band.sigma * sharpness, sharpness

    def _smoothed(self, touch: Floats | None) -> Layers:
        """Sets the `bands`, and returns the layers that they are for."""
        width = _FIRST_WIDTH * size_of_f(self._risk, self._at_origin)
        self.bands, stiffness = first_bands(self._risk, width, touch)
        # Between kinks ξ has no curvature, so it is given that of a few rows.
        self._one_row = stiffness * self._outline.sizes_of_x**2
        return self._risk.layers

    def move_to(self, g: Floats) -> None:
        """Take these for the outputs of the present point."""
        self.g = g
        self._arrive(Tangent(self._layers, self.bands, self._at_origin + self._change(g, self.x)))

    def _change(self, g: Floats, x: Floats) -> Floats:
        """That in the arguments."""
        change = self._outline.on_g @ g
        for column, step in zip(self._outline.columns.T, x, strict=True):
            change += step * column
        return change

    def _arrive(self, here: Tangent) -> None:
        self.here = here
        self.gradient = self.space.ridge * self.p + self._pulled(here.by_base) + self._pulled_costs
        self.slopes_in_x = dot(self._outline.columns.T, here.by_base) + self._outline.costs

    @property
    def primal(self) -> float:
        space, outline = self.space, self._outline
        penalty = dot(space.ridge * self.p, space.paired(self.p, self.g)) / 2
        linear = dot(self._costs, self.g) + dot(
            self._risk.layers.costs[outline.own], self.written_x
        )
        return penalty + linear + self.here.exact_value

    @property
    def written_x(self) -> Floats:
        return self._outline.mixing @ self.x + self._outline.origin

    @property
    def is_feasible(self) -> bool:
        """Whether the inequalities hold, but for bounds on w, which can be mended."""
        return not any(
            (self.here.exact[layer.outputs] > 0)[~self._is_on_w(layer.rows)].any()
            for layer in self._risk.layers.layers
            if layer.slopes is OF_INEQUALITY
        )

    def _is_on_w(self, rows: slice) -> Floats:
        return self._risk.lone_coordinates[rows] >= 0

    def step(self, seconds: float | None) -> bool:
        """Whether there was a step to take, and time to find it."""
        direction, self._next = None, self.here
        with abandoned_after(seconds):
            direction = self._direction()
        if direction is None:
            return False
        change = self._change(direction.g, direction.x)
        length, here = self._line_search(direction, change)
        self.p, self.g = self.p + length * direction.p, self.g + length * direction.g
        self.x, self._steps_in_band = self.x + length * direction.x, self._steps_in_band + 1
        self._next = here
        self._damping_rows *= 4.0 if length < 0.1 else 0.5 if length > 0.8 else 1.0
        if length < 0.3:  # it ran into kinks that were not foreseen
            self._reach *= 1.5
        elif length > 0.7:  # and beyond 1, it was held back by some that were not there
            self._reach *= 0.5 / max(length, 1.0) ** 3
        return length > 0

    def go_on(self, allowed: float) -> None:
        """After a step: move the bands if their problem is solved. The gap is to be within `allowed`."""
        here = self._next
        if self.is_stiff and self.gain <= max(_SOLVED * here.travelled(), allowed / 100):
            self.here = here
            shares, is_feasible = here.complementarity(), self.is_feasible
            if shares.sum() > 0.7 * allowed or not is_feasible:
                self._move_bands(shares, allowed, is_feasible=is_feasible)
                here = here.at(here.base)
                self._reach = _FIRST_REACH if self.space.looks_ahead else 0.0
        self._arrive(here)

    def _move_bands(self, shares: Floats, allowed: float, *, is_feasible: bool) -> None:
        was_easy, self._steps_in_band = self._steps_in_band <= _FEW_STEPS, 0
        for number, (layer, band) in enumerate(
            zip(self._risk.layers.layers, self.bands, strict=True)
        ):
            if band is None:
                continue
            band.centre = self.here.slopes[number]
            lags = shares[number] >= max(shares.max() / 10, allowed / 4)
            is_loss = layer.atom is not None and self._risk.layers.prices[layer.outputs].any()
            lags |= not (is_feasible or is_loss)
            if was_easy and lags and self._sharpness[number] < _SHARPEST:
                band.sigma = band.sigma * _SHARPENING
                self._sharpness[number] *= _SHARPENING
            if layer.slopes is OF_INEQUALITY and band.centre.any():
                # The method nears a limit from outside. A margin that costs little gets it inside.
                sizes = band.sizes * ~self._is_on_w(layer.rows)[:, None]
                band.margin = sizes * (allowed / 4 / (float((band.centre * sizes).sum()) or np.inf))

    @property
    def _damping(self) -> Floats:
        return self._damping_rows * self._one_row

    def _root(self, hessian: Hessian, most: float) -> Root:
        root = hessian.root(most)
        return Root(root @ self._outline.on_g, root @ self._outline.columns, self._damping)

    def _direction(self) -> Direction:
        """By conjugate gradients. A vector there has the part of a direction that is paired with
        slopes, then ξ, and then the part that is only carried along.
        """
        space, outline, size = self.space, self._outline, len(self.p)
        hessian = Hessian(self.here, self._reach)
        solve = space.preconditioner(
            self._root(hessian, space.sampled_rows), is_stiff=self.is_stiff
        )
        sides = -np.append(self.gradient, self.slopes_in_x)
        system = ConjugateGradients(sides, space.memory, paired=slice(len(sides)))
        is_p_paired = space.paired(self.p, self.g) is self.p

        def joined(p: Floats, g: Floats, x: Floats) -> Floats:
            return np.concatenate([p, x, g] if is_p_paired else [g, x, p])

        def apart(vector: Floats) -> Direction:
            paired, x, carried = np.split(vector, [size, len(sides)])
            return Direction(paired, carried, x) if is_p_paired else Direction(carried, paired, x)

        for count in range(space.most_directions):
            vector = system.direction(joined(*solve(*np.split(system.residual, [size]))))
            p, g, x = direction = apart(vector)
            bend = hessian.bend(change := self._change(g, x))
            if not count:
                first, slope = direction, dot(vector[: len(sides)], sides)
                curvature = (
                    dot(space.ridge * p, vector[:size])
                    + dot(bend, change)
                    + dot(self._damping, x * x)
                )
                self.gain = slope / 2
                # A preconditioner that foresaw the curvature is good enough, which saves a pass.
                if abs(curvature - slope) < space.trusted(is_stiff=self.is_stiff) * slope:
                    return first
            in_p = space.ridge * p + self._pulled(bend)
            gain = system.advance(np.append(in_p, dot(outline.columns.T, bend) + self._damping * x))
            if gain is None or gain <= _LITTLE_GAIN * system.gain:
                break
        if not isinstance(system.solution, np.ndarray):
            return first
        self.gain = system.gain
        return apart(system.solution)

    def _line_search(self, direction: Direction, change: Floats) -> tuple[float, Tangent]:
        """A length at which the objective's derivative has nearly vanished."""
        space, here = self.space, self.here
        along = space.ridge * space.paired(direction.p, direction.g)
        linear = (
            dot(along, self.p)
            + dot(self._costs, direction.g)
            + dot(self._outline.costs, direction.x)
        )
        bend, first = dot(along, direction.p), linear + dot(here.by_base, change)
        short, below, long, above, length, best = 0.0, first, math.inf, math.inf, 1.0, here
        for attempt in range(60 if first < 0 else 0):
            moved = here.at(here.base + length * change)
            with np.errstate(all="ignore"):
                slope = linear + length * bend + dot(moved.by_base, change)
            if abs(slope) <= -0.2 * first:
                return length, moved
            if slope < 0:
                short, below, best = length, slope, moved
            else:
                long, above = length, slope
            if long == math.inf:
                length *= min(first / min(first - slope, first / 10), 10.0)
            elif math.isfinite(above) and attempt % 3 < 2:  # secants alone can creep along one side
                length = short + max(below / (below - above), 0.02) * (long - short)
            else:
                length = short + (long - short) / (2 if short else 10)
        return short, best

    def level_plane(self) -> Plane:
        return level_plane(self._outline, self.here)


def stepped(descent: Descent, allowed: float, seconds: float | None) -> bool:
    """Whether it found a step in the time. The gap is to be within `allowed`."""
    raise_if_cancelled()
    try:
        with np.errstate(all="ignore"):
            has_moved = descent.step(seconds)
            descent.go_on(allowed)
    except np.linalg.LinAlgError:  # as when exp overflows, far from the optimum
        return False
    return has_moved


def level_plane(outline: Outline, start: Tangent) -> Plane:
    """A plane near this tangent, whose slope in ξ is zero to rounding if Newton's method can make it so.

    A narrow band on a sum of other layers' values magnifies that sum's rounding, so that its slope
    never settles. It is then held where it is.
    """
    plane = _levelled(outline, start)
    if start.layers.U.nnz and not outline.is_level(plane):
        return _levelled(outline, start.with_outer_slopes_held())
    return plane


def _levelled(outline: Outline, start: Tangent) -> Plane:
    """The arguments themselves are moved, which ξ could not do finely enough."""
    here, shift = start, np.zeros(len(outline.costs))
    for _ in range(8):
        if outline.is_level(plane := here.plane()):
            break
        bend = Hessian(here).bend
        hessian = np.array([dot(outline.columns.T, bend(each)) for each in outline.columns.T])
        scale = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), np.inf))
        slopes = scale * (dot(outline.columns.T, here.by_base) + outline.costs)
        step = -scale * np.linalg.lstsq(hessian * np.outer(scale, scale), slopes, 1e-13)[0]
        shift = shift + step
        here = start.moved(dot(outline.columns, shift))
        if not (step.any() and here.is_finite):
            break
    return plane
