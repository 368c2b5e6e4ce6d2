"""The linear system of an interior-point step, solved at the cost of one product FᵀDF.

    (P + MᵀDM) dv + Eᵀdy = r        M has the cones' rows, and E the equalities'
                    E dv = e

It is sparse while the values g count as variables. Most unknowns, such as a row's slack, belong to
small blocks that touch little else. Those are eliminated first. Then g = Fw leaves a dense system
in w and the few unknowns that many rows share, such as the intercept.

A wide F is not put in the place of g. Then g = Fw are equalities, the entries of w are eliminated
with the other small blocks, and the dense system is FDFᵀ, in those equalities' multipliers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from dualgap._support.arrays import EPSILON, Floats, Indices, Mask, balancing
from dualgap._support.lazy import cached_property
from dualgap.proof.program import ConeProgram
from dualgap.solvers.derived.interior.barriers import Scaling
from dualgap.solvers.derived.interior.small_blocks import invert, multiplied_out

#: A row, a cone or a block with more entries than this is not multiplied out.
LONG = 48
# Added to the diagonal so that every block has an inverse. Refinement takes it out again.
_DAMPING_OF_VARIABLES, _DAMPING_OF_EQUALITIES = 1e-8, 1e-9


class Link(NamedTuple):
    """v[values] = F @ v[weights], for one function."""

    F: Floats
    values: slice
    weights: slice


class NewtonSystem:
    """For a program whose variables are g and then w, with `links` between them, and then any others.

    A long cone's part uuᵀ of MᵀDM gets an unknown of its own, uᵀdv. All unknowns together are v, y
    and those. `places` has the rows of each group of cones. The `ties` are equalities that are to
    stay in the dense system.
    """

    def __init__(
        self, program: ConeProgram, links: list[Link], ties: Indices, places: Sequence[Indices]
    ) -> None:
        self._links, self._places = links, places
        self._values = links[0].weights.start if links else 0
        self._variables, equalities = len(program.q), program.cones.zero
        long_cones = sum(len(each) for each in places if each.shape[1] > LONG)
        E, extra = program.A[:equalities], sparse.eye_array(long_cones)
        self._constant = sparse.block_diag(
            [sparse.block_array([[program.P, E.T], [E, None]]), -extra], format="csr"
        )
        self._size = self._constant.shape[0]
        no_rows = sparse.csr_array((0, equalities))
        self._M = sparse.block_diag([program.A, no_rows, extra], format="csr")
        self._Mt = sparse.csr_array(self._M.T)
        linked = np.arange(links[-1].weights.stop if links else 0)
        self._split(linked, self._variables + ties)

    @cached_property
    def _pattern(self) -> sparse.csr_array:
        """D's sparsity pattern. Each entry holds the place of its value in the list that `_D` makes."""
        rows, columns, extra = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], self._M.shape[0]
        for index in self._places:
            count, size = index.shape
            if size > LONG:
                own = np.repeat(np.arange(extra - count, extra), size)
                rows += [index, index, own]
                columns += [index, own, index]
                extra -= count
            else:
                rows.append(np.repeat(index, size, axis=1))
                columns.append(np.tile(index, size))
        places = tuple(np.concatenate([each.ravel() for each in own]) for own in (rows, columns))
        return sparse.csr_array((np.arange(len(places[0])), places), (self._M.shape[0],) * 2)

    def _D(self, blocks: Sequence[tuple[Floats, Floats]]) -> sparse.csr_array:
        """From each group's diagonal and vectors. A long cone's vector goes in a row and a column."""
        values, pattern = [np.zeros(0)], self._pattern
        for diagonal, vectors in blocks:
            if diagonal.shape[1] > LONG:
                values += [diagonal, vectors, vectors]
            elif vectors.shape[1]:
                values.append(multiplied_out(*map(np.ascontiguousarray, (diagonal, vectors))))
            else:
                values.append(diagonal)
        data = np.concatenate([each.ravel() for each in values])[pattern.data]
        return sparse.csr_array((data, pattern.indices, pattern.indptr), pattern.shape)

    def _split(self, linked: Indices, ties: Indices) -> None:
        """Sorts the unknowns into the `_local` ones, block after block, and the `_shared` ones."""
        ones = [(np.ones(each.shape), np.ones(each.shape)[:, None]) for each in self._places]
        pattern = abs(self._constant) + abs(self._Mt) @ self._D(ones) @ abs(self._M)
        neighbours = (pattern != 0) @ np.isin(np.arange(self._size), ties, invert=True).astype(int)
        is_local: Mask = neighbours <= 2 * LONG
        is_local[linked] = is_local[ties] = False
        local = np.flatnonzero(is_local)
        block = connected_components(pattern[local][:, local], directed=False)[1]
        size = np.bincount(block)[block]
        order = np.lexsort((block, size))
        order = order[size[order] <= 4 * LONG]
        self._local, self._block_sizes = local[order], size[order]
        self._shared = np.delete(np.arange(self._size), self._local)
        is_variable = self._local < self._variables
        self._damping = np.where(is_variable, _DAMPING_OF_VARIABLES, -_DAMPING_OF_EQUALITIES)

    @property
    def width(self) -> int:
        """That of the dense system."""
        return len(self._shared) - self._values

    def factor(self, scalings: Sequence[Scaling]) -> None:
        D = self._D([(each.diagonal, each.vectors) for each in scalings])
        matrix = self._constant + self._Mt @ (D @ self._M)
        of_local, of_shared = matrix[self._local], matrix[self._shared]
        self._inverse = self._inverted(of_local[:, self._local])
        self._coupling = of_shared[:, self._local]
        self._response = self._inverse @ of_local[:, self._shared]
        direct = of_shared[:, self._shared]
        if self._links:
            dense = self._in_weights(direct - self._coupling @ self._response)
        else:
            dense = direct.toarray() - _dense_product(self._coupling, self._response)
        self._scale = balancing(dense)
        dense *= self._scale[:, None] * self._scale
        is_variable = self._shared[self._values :] < self._variables
        dense[np.diag_indices_from(dense)] += 1e-14 * np.where(is_variable, 1.0, -1.0)
        self._factors = linalg.lu_factor(dense, overwrite_a=True, check_finite=False)

    def _inverted(self, blocks: sparse.csr_array) -> sparse.csr_array:
        """Of a block diagonal matrix. Blocks of one size are inverted in one call."""
        sizes, count = self._block_sizes, len(self._local)
        starts = np.append(0, np.cumsum(sizes))  # of each row, with every block's entries stored
        first = np.arange(count) - (np.arange(count) - np.searchsorted(sizes, sizes)) % sizes
        entries, data = blocks.tocoo(), np.zeros(starts[-1])
        data[starts[entries.row] + entries.col - first[entries.row]] = entries.data
        # A block's least curvature is kept well clear of the rounding of its greatest. Otherwise
        # the inverse's error is as large as the residual that refinement is to remove.
        diagonal = starts[:-1] + np.arange(count) - first
        data[diagonal] += self._damping + 128 * EPSILON * data[diagonal]
        for size in np.unique(sizes):
            own = data[slice(*starts[np.searchsorted(sizes, [size, size + 1])])]
            if not invert(own.reshape(-1, size, size)):
                raise np.linalg.LinAlgError("a block is singular")
        columns = np.arange(len(data)) + np.repeat(first - starts[:-1], sizes)
        return sparse.csr_array((data, columns, starts), (count, count))

    def _in_weights(self, matrix: sparse.csr_array) -> Floats:
        """A symmetric matrix over g and the other shared unknowns, with Fw put in the place of g."""
        start = self._values
        others = matrix[start:]
        dense = others[:, start:].toarray()
        at = [slice(own.weights.start - start, own.weights.stop - start) for own in self._links]
        for link, place in zip(self._links, at, strict=True):
            mixed = others[:, link.values] @ link.F
            dense[:, place] += mixed
            dense[place] += mixed.T
        rows = [matrix[link.values] for link in self._links]
        for left, right in combinations_with_replacement(range(len(at)), 2):
            between = rows[left][:, self._links[right].values]
            if between.nnz:
                block = _sandwich(self._links[left].F, between, self._links[right].F)
                dense[at[left], at[right]] += block
                if left != right:
                    dense[at[right], at[left]] += block.T
        return dense

    def folded(self, slopes: Floats) -> Floats:
        """Slopes in g become slopes in w."""
        slopes = slopes.copy()
        for F, values, weights in self._links:
            slopes[weights] += slopes[values] @ F
        slopes[: self._values] = 0.0
        return slopes

    def solve(self, r: Floats, e: Floats) -> tuple[Floats, Floats]:
        """dv and dy."""
        sides = np.concatenate([r, e, np.zeros(self._size - len(r) - len(e))])
        local = self._inverse @ sides[self._local]
        reduced = self.folded(sides[self._shared] - self._coupling @ local)[self._values :]
        found = linalg.lu_solve(self._factors, self._scale * reduced, check_finite=False)
        shared = np.append(np.zeros(self._values), self._scale * found)
        for F, values, weights in self._links:
            shared[values] = F @ shared[weights]
        solution = np.empty(self._size)
        solution[self._shared], solution[self._local] = shared, local - self._response @ shared
        return solution[: len(r)], solution[len(r) : len(r) + len(e)]


def _dense_product(left: sparse.csr_array, right: sparse.csr_array) -> Floats:
    used = np.flatnonzero(np.diff(right.indptr))
    if left.nnz < 0.05 * left.shape[0] * len(used):
        return (left @ right).toarray()
    return left[:, used].toarray() @ right[used].toarray()


def _sandwich(left: Floats, middle: sparse.csr_array, right: Floats) -> Floats:
    """leftᵀ middle right. As AᵀA it takes half as long."""
    if left is right and middle.nnz == np.count_nonzero((diagonal := middle.diagonal()) > 0):
        half = left * np.sqrt(diagonal)[:, None]
        return half.T @ half
    return left.T @ (middle @ right)


def with_equalities(program: ConeProgram, E: sparse.sparray) -> ConeProgram:
    """With Ev = 0 before all its other rows."""
    return replace(
        program,
        A=sparse.vstack([E, program.A], format="csr"),
        b=np.append(np.zeros(E.shape[0]), program.b),
        cones=replace(program.cones, zero=program.cones.zero + E.shape[0]),
    )


def with_short_cone_rows(program: ConeProgram) -> ConeProgram:
    """A cone's row with many entries gets a variable of its own, which an equality ties to it."""
    is_long = np.diff(program.A.indptr) > LONG
    is_long[: program.cones.zero] = False
    if not (added := int(is_long.sum())):
        return program
    short = sparse.diags_array(1.0 * ~is_long) @ program.A
    names = sparse.eye_array(len(is_long), format="csc")[:, is_long]
    named = replace(
        program,
        P=sparse.block_diag([program.P, sparse.csr_array((added, added))], format="csr"),
        q=np.append(program.q, np.zeros(added)),
        A=sparse.hstack([short, names], format="csr"),
    )
    return with_equalities(named, sparse.hstack([program.A[is_long], -sparse.eye_array(added)]))
