"""The Gram matrix as an operator."""

from dualgap.gram.base import Definiteness, Gram

__all__ = ["Definiteness", "Gram"]
