"""Solvers for a primal alone: SMO on its derived dual, Newton's method, and a growing subspace."""
