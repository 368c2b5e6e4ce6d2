"""Finds the primals whose loss adds more to f, so that f alone is not their prediction.

Wherever the primal has Wf beside a further model or a variable, that must come as W times one
addend for each row. A slack, such as SVM+'s, fails this or has an addend that follows the labels.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, dense, largest
from dualgap.core.instance import Instance


def refusal_to_predict(instance: Instance) -> str | None:
    """Why f alone is not the prediction, with the method to add; or None if it is."""
    reading = instance.reading
    if len(reading.models) == 1 and not instance.data.given:
        return None
    expressions, names, added = _Expressions(instance), list[str](), list[str]()
    for number, model in enumerate(reading.models[1:], 1):
        factors, name = expressions.factors_on_model(number), model.f.name()
        if factors is None:
            continue
        if not np.ptp(factors):
            size = "" if np.isclose(abs(factors[0, 0]), 1) else f"{abs(factors[0, 0]):.6g} * "
            added.append(f"{'+-'[int(factors[0, 0] < 0)]} {size}{name}")
            names.append(name)
        elif _follow_the_data(factors, instance):
            added.append(f"+ (its factor in the loss) * {name}")
            names += [name, *instance.given]
    for variable, columns in expressions.variables if instance.data.given else ():
        factors = expressions.factors_on_variable(columns)
        if factors is not None and _follow_the_data(factors, instance):
            column = _column_behind(factors, instance)
            added.append(f"+ {column} {'@' if variable.ndim else '*'} {variable.name()}")
            names += [variable.name(), column]
    if instance.data.given and (offset := _offset(expressions.constants(), instance)):
        added.append(f"+ (the offset that the loss makes of {offset})")
        names.append(offset)
    if not added:
        return None
    arguments = ", ".join(dict.fromkeys(["self", "f", *names]))
    return (
        f"the loss of {instance.formulation} adds more to f, so f alone is not its prediction. Say "
        f"what is, with a method such as: def prediction({arguments}): return f {' '.join(added)}"
    )


class _Expressions:
    """The terms' arguments and the constraints that have f on some training rows, as a matrix.

    Attributes:
        variables: The primal's own that are too few to be slacks, each with its columns.
    """

    def __init__(self, instance: Instance) -> None:
        self._instance, reading, terms = instance, instance.reading, instance.terms
        self._entries = reading.models[0].f.size
        every = sparse.vstack([terms.A, terms.remainder.A], format="csr")
        every = sparse.hstack(
            [every, np.append(terms.c, -terms.remainder.b)[:, None]], format="csr"
        )
        intercepts = {model.b.id for model in reading.models if model.b is not None}
        own = [(each, terms.columns_of(each)) for each in reading.further]
        self.variables = [
            (each, columns)
            for each, columns in own
            if each.id not in intercepts and len(columns) < instance.size
        ]
        for_rows = [columns for _, columns in own if len(columns) >= instance.size]
        equalities = len(terms.c) + terms.remainder.cones.equalities
        for _ in for_rows:  # one may be defined by another
            every = _without_defined(every, equalities, np.concatenate(for_rows))
        rows = _has_any(every[:, : self._entries])
        self._matrix, further = every[rows], np.arange(every.shape[1] - 1) >= reading.spans[-1].stop
        further[[place for key in intercepts for place in terms.places[key]]] = False
        has_more = abs(self._matrix[:, :-1]) @ further > 0
        self._is_loss = (rows < len(terms.c)) | has_more

    def constants(self) -> list[Floats]:
        """For each way in which the loss has every row's f by itself: the c of its f + c."""
        matrix = (
            self._matrix[np.flatnonzero(self._is_loss)] if self._is_loss.any() else self._matrix
        )
        matrix = matrix[np.flatnonzero(np.diff(matrix[:, : self._entries].indptr) == 1)]
        on_f = matrix[:, : self._entries]
        counts = np.bincount(on_f.indices, minlength=self._entries)
        if self._entries != self._instance.size or np.ptp(counts):
            return []
        ratios = matrix[:, [-1]].toarray()[:, 0] / on_f.data
        return list(ratios[np.argsort(on_f.indices, kind="stable")].reshape(self._entries, -1).T)

    def _beside(self, columns: Indices) -> sparse.csr_array:
        """Those that have any of these columns too. A limit on f alone says nothing either way."""
        return self._matrix[_has_any(self._matrix[:, columns])]

    def factors_on_model(self, number: int) -> Floats | None:
        """Each row's c, if its f always comes with c times this model's value on that row."""
        spans = self._instance.reading.spans
        span = spans[number]
        if span.stop - span.start < self._entries:
            return None
        matrix = self._beside(np.arange(spans[1].start, spans[-1].stop))
        on_f, on_model = matrix[:, : self._entries], matrix[:, span.start :][:, : self._entries]
        squares = (on_f * on_f).sum(axis=0)
        if not on_model.nnz or not (used := squares > 0).any():
            return None
        factors = (on_f * on_model).sum(axis=0) / np.where(used, squares, 1.0)
        if abs(on_f * factors - on_model).max() > 1e-9 * abs(on_model).max():
            return None
        if np.allclose(factors[used], factors[used][0], 1e-9, 0):
            factors[:] = factors[used][0]
        return factors.reshape(self._instance.size, -1)

    def factors_on_variable(self, columns: Indices) -> Floats | None:
        """Each row's factors on a variable's columns, if its f always comes with the same ones."""
        # Another vector in the place of this one, as on a tube's other side, makes each a slack.
        vectors = [own for _, own in self.variables if len(own) > 1]
        matrix = self._beside(np.concatenate([columns, *vectors]))
        on_f, on_variable = matrix[:, : self._entries], matrix[:, columns].toarray()
        if not on_variable.any():
            return None
        if (np.diff(on_f.indptr) == 1).all():
            factors = np.zeros((self._entries, len(columns)))
            factors[on_f.indices] = on_variable / on_f.data[:, None]
        elif self._entries == self._instance.size and (numeric := _numeric(self._instance)):
            given = np.column_stack([np.ones(self._entries), *numeric.values()])
            factors = given @ np.linalg.lstsq(on_f @ given, on_variable)[0]
        else:
            return None
        is_consistent = (
            largest((on_f @ factors - on_variable).ravel()) <= 1e-8 * abs(on_variable).max()
        )
        covers_the_rows = len(np.unique(on_f.indices)) > self._entries / 2
        is_added = is_consistent and (
            covers_the_rows or np.ptp(factors[on_f.indices], axis=0).any()
        )
        return factors.reshape(self._instance.size, -1) if is_added else None


def _without_defined(
    matrix: sparse.csr_array, equalities: Indices, columns: Indices
) -> sparse.csr_array:
    """With its definition in the place of each of these variables that one of the equalities defines."""
    among = matrix[equalities][:, columns]
    lone = np.flatnonzero(np.diff(among.indptr) == 1)
    defined, first = np.unique(among[lone].indices, return_index=True)
    definitions = sparse.diags_array(1 / among[lone].data[first]) @ matrix[equalities[lone[first]]]
    return sparse.csr_array(matrix - matrix[:, columns[defined]] @ definitions)


def _offset(constants: list[Floats], instance: Instance) -> str | None:
    """The given column of which a multiple, or of whose logarithm, always comes with f."""
    ones, y, numeric = np.ones(instance.size), instance.y, _numeric(instance)
    if not constants or y.ndim > 1 or _is_spanned(constants[0], [ones, y]):
        return None
    plain = np.column_stack([ones, y])
    for name, values in numeric.items():
        for column in [values, *([np.log(values)] if (values > 0).all() else [])]:
            if not all(_is_spanned(each, [plain, column]) for each in constants):
                continue
            shares = np.linalg.lstsq(np.column_stack([plain, column]), np.transpose(constants))[0]
            is_one_offset = np.allclose(
                shares[2:], shares[2:, :1], 1e-6, 1e-9 * abs(shares[2:]).max()
            )
            # Otherwise the column is a target, or a part of one.
            keeps_target = np.allclose(shares[1], -1) or (
                np.allclose(shares[1], 0) and _has_labels_elsewhere(instance)
            )
            if is_one_offset and (keeps_target or instance.formulation.task == "classification"):
                return name
    return None


def _has_labels_elsewhere(instance: Instance) -> bool:
    """Whether the objective has a term linear in f, as a likelihood's yf is."""
    return bool(instance.terms.remainder.q[: instance.size].any())


def _has_any(matrix: sparse.csr_array) -> Indices:
    return np.flatnonzero(np.diff(matrix.indptr))


def _numeric(instance: Instance) -> dict[str, Floats]:
    """The given columns that hold numbers, each as a matrix."""
    columns = {name: dense(column) for name, column in instance.given.items()}
    return {
        name: values.reshape(len(values), -1).astype(float)
        for name, values in columns.items()
        if values.dtype.kind in "biuf"
    }


def _is_spanned(values: Floats, columns: list[Floats]) -> bool:
    basis = np.column_stack(columns)
    basis = basis / np.abs(basis).max(axis=0).clip(1e-300)
    misfit = basis @ np.linalg.lstsq(basis, values)[0] - values
    return np.abs(misfit).max() <= 1e-8 * np.abs(values).max()


def _follow_the_data(factors: Floats, instance: Instance) -> bool:
    """Whether the factors vary, and not with the labels as a margin's do."""
    ones, y = np.ones(instance.size), instance.y
    if _is_spanned(factors, [ones, y]):
        return False
    if instance.labels != "signs" or instance.formulation.task != "classification":
        return True
    given = [ones, *_numeric(instance).values()]
    return _is_spanned(factors, given) or not _is_spanned(factors * y[:, None], given)


def _column_behind(factors: Floats, instance: Instance) -> str:
    for name, values in _numeric(instance).items():
        if _is_spanned(factors, [np.ones(instance.size), values]):
            return name
    return next(iter(instance.given))
