"""A primal and its dual in symbols, as a textbook writes them.

`tracing` finds what the primal's numbers stand for, and `primal` reads it into the sums of
`algebra`. `dual` states the Lagrangian with each atom's entry in `conjugates`, and `tidying`
removes the multipliers that a textbook removes. The one result is then written by `layout` and
`printing`, and made a CVXPY problem by `program`.
"""
