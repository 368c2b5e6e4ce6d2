"""The "newton" solver, for ½c‖w‖² plus layers of atoms.

`smoothing` rounds off kinks and constraints; `tangent` and `hessian` have the smooth risk's derivatives.
`descent` takes Newton steps, in the `weights` of explicit features or in a kernel's
`coefficients`. `solver` chooses between those, and turns points into answers.
"""
