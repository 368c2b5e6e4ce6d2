"""Repeated comparisons of formulations, solvers and data sets, as a paper would report them."""
