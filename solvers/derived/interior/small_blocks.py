"""Linear algebra on thousands of tiny matrices, where a call into BLAS for each costs more than it does."""

import numpy as np

from dualgap._support.arrays import Floats
from dualgap._support.compiled.jit import compiled


@compiled
def invert(blocks: Floats) -> bool:
    """Each block in place, by elimination with row pivoting. False if one is singular.

    Gauss-Jordan would be shorter, but its residuals spoil the last steps to the optimum.
    """
    size = blocks.shape[1]
    work = np.zeros((size, 2 * size), np.float64)  # [A, I], which becomes [U, A⁻¹]
    for number in range(len(blocks)):
        A = blocks[number]
        for i in range(size):
            for j in range(size):
                work[i, j], work[i, size + j] = A[i, j], 1.0 * (i == j)
        for k in range(size):
            best = k
            for i in range(k + 1, size):
                best = i if abs(work[i, k]) > abs(work[best, k]) else best
            if work[best, k] == 0:
                return False
            for j in range(k, 2 * size):
                work[k, j], work[best, j] = work[best, j], work[k, j]
            for i in range(k + 1, size):
                factor = work[i, k] / work[k, k]
                for j in range(k + 1, 2 * size):
                    work[i, j] -= factor * work[k, j]
        for k in range(size - 1, -1, -1):
            for j in range(size):
                A[k, j] = work[k, size + j] / work[k, k]
            for i in range(k):
                for j in range(size):
                    work[i, size + j] -= work[i, k] * A[k, j]
    return True


@compiled
def multiplied_out(diagonal: Floats, vectors: Floats) -> Floats:
    """diag(diagonal) + Σ vvᵀ over the vectors v, for each cone."""
    cones, count, size = vectors.shape
    blocks = np.zeros((cones, size, size), np.float64)
    for cone in range(cones):
        for i in range(size):
            blocks[cone, i, i] = diagonal[cone, i]
            for j in range(size):
                for k in range(count):
                    blocks[cone, i, j] += vectors[cone, k, i] * vectors[cone, k, j]
    return blocks
