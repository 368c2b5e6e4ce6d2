"""Lets an estimator with a Dask client be cloned, copied and pickled."""

import copy
import dataclasses
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils._metadata_requests import RequestMethod

from dualgap._support.lazy import Client


class WithClient(BaseEstimator):  # type: ignore[misc]
    """A client is a live connection. Clones and copies share it, and a pickle leaves it out."""

    client: Client | None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release's pickle lacks the later parameters, which get their defaults."""
        defaults = {each.name: each.default for each in dataclasses.fields(self)}
        super().__setstate__(defaults | state)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__ = dict(vars(self))
        return other

    def __sklearn_clone__(self) -> Self:
        if getattr(self, "client", None) is None:
            return super().__sklearn_clone__()
        bare = copy.copy(self)
        bare.client = None
        return bare.__sklearn_clone__().set_params(client=self.client)

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Say which data scikit-learn's metadata routing should pass to `fit`.

        Args:
            **requests: For `sample_weight`, or any name that the formulation's primal takes: True
                to receive it, False not to, or the other name under which the caller passes it.

        Returns:
            This estimator.
        """
        # scikit-learn's own method knows only the names in the signature of `fit`.
        setter = RequestMethod("fit", sorted(requests), validate_keys=False)
        return setter.__get__(self, type(self))(**requests)
