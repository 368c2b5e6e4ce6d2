"""The "interior" solver: an interior-point method for any primal whose F is thin.

`path` follows the central path of the cone program on that F, with each cone's part
from `barriers` and the linear algebra from `newton_system`. `solver` turns its points into answers.
"""
