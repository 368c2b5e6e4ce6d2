"""Takes the kernel out of a primal: Fw becomes a variable g, and ‖w‖ a variable t."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap._support.lazy import Matrix, cp
from dualgap.errors import InputError
from dualgap.functionals import Extension
from dualgap.inputs.labels import Coding
from dualgap.proof.models import LinearModel, Setting, Supply, recording, shifted, width_of
from dualgap.proof.norms import as_norm
from dualgap.proof.relations import without_relations
from dualgap.proof.statement import Primal, check_convex, plain, stated
from dualgap.proof.trees import (
    Node,
    Rewriter,
    digester,
    fingerprint,
    is_matmul,
    kinds,
    signed_variable,
    term,
)

# A kernel has no number of features. A primal is read with many, and again with few.
_MANY, _FEW = 509, 3


class Source(NamedTuple):
    """A primal on its data."""

    primal: Primal
    name: str
    rows: int
    setting: Setting

    @property
    def quadratic(self) -> bool:
        return self.setting.quadratic

    def width(self, model: LinearModel | None = None) -> int | None:
        """A model's number of features, where that is the data's to say. None is the first model."""
        if model is not None and model.kernel is not None:
            return width_of(model.kernel, model.rows.shape[1:])
        return (
            width_of(self.setting.kernel, self.setting.row_shape) if self.quadratic else self.rows
        )


class Reading(NamedTuple):
    """`problem` is the primal in each model's g and t. The model on F comes first.

    g has a row for each of the model's rows, and then for each functional of its extension.
    """

    source: Source
    problem: cp.Problem
    models: list[LinearModel]
    g: list[cp.Variable]
    t: list[cp.Variable]
    #: Whether Fw occurs outside its model's constraint, whose multiplier is then not all of β.
    bypassed: bool
    #: How many constraints at the end of `problem` are not the primal's own.
    definitions: int
    #: For each model, its further functionals and the projector onto its relations, or None.
    extensions: list[Extension | None]
    projectors: list[Floats | None]

    @property
    def has_coordinates(self) -> bool:
        """Whether some linear model's w is used as more than a norm."""
        return any(each.has_coordinates for each in self.extensions if each)

    @property
    def goes_beyond_rows(self) -> bool:
        """Whether the primal uses more of some w than its norm and its values on its rows."""
        return any(self.extensions) or any(each is not None for each in self.projectors)

    @property
    def spans(self) -> list[slice]:
        """Each model's entries, when all the g are laid end to end."""
        ends = np.cumsum([0, *(g.size for g in self.g)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def further(self) -> list[cp.Variable]:
        """The primal's variables other than g and t."""
        own = {each.id for each in (*self.g, *self.t)}
        return [each for each in self.problem.variables() if each.id not in own]

    @property
    def leading(self) -> list[cp.Variable]:
        """g, t, and the further variables that have no attributes.

        A column is centred on those before it, so the intercepts come first among those.
        """
        intercepts = [model.b for model in self.models if model.b is not None]
        plain = [each for each in self.further if not each.num_attributes]
        others = [each for each in plain if not any(each is b for b in intercepts)]
        return [*self.g, *self.t, *intercepts, *others]


def placeholder(rows: int, width: int | None) -> Matrix:
    """Stands for the features of these rows. A kernel's have no `width`."""
    return cp.Parameter((rows, width or _MANY), name="F")


def read(source: Source) -> Reading:
    """The primal gets a placeholder for F, which nothing is ever computed from.

    It must then state the same thing on numbers, and with a kernel on fewer features.
    """

    def numbers(rows: int, width: int | None) -> Matrix:
        return padded(np.linspace(1, 2, rows)[:, None], width or _FEW)

    on_numbers = _read(source, numbers)  # first, so that a fault in the primal is raised as it is
    try:
        reading = _read(source, placeholder)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the primal of {source.name} computes with the values or the width of F ({error}). "
            "Pass F only to linear_model, and any other data as a given column"
        ) from error
    if digest(reading) != digest(on_numbers):
        raise InputError(
            f"the primal of {source.name} states another problem when it is called again on other "
            "features. It may not draw random numbers or read the values of F; and with a kernel it "
            "may not depend on the number of features, as cp.mean(cp.square(w)) and w.size do"
        )
    return reading


def digest(reading: Reading) -> str:
    """The same for two readings if they state the same thing, at the same points."""
    blocks = [block.functionals for model in reading.models for block in model.blocks]
    points = [[each.points, each.feature, each.order] for each in blocks]
    return fingerprint(reading.problem) + (
        digester(reading.problem)(points).hex() if points else ""
    )


def padded(F: Floats, width: int) -> Matrix:
    """With columns of zeros, up to this width."""
    if width <= 4 * F.shape[1]:
        return np.pad(F, [(0, 0), (0, width - F.shape[1])])
    matrix = sparse.csr_array(F)
    matrix.resize((len(F), width))
    return matrix


def _read(source: Source, features: Callable[[int, int | None], Matrix]) -> Reading:
    name, F = source.name, features(source.rows, source.width())
    problem, models = stated(
        source.primal, F, source.setting, lambda model, block, rows, width: features(rows, width)
    )
    check_convex(problem, name)
    if sum(each.kernel is None for each in models) != 1:
        raise InputError(
            f"the primal of {name} must call linear_model(F) once, on F as it is given; "
            "for several functions of the same rows, use outputs=, or give the others a kernel="
        )
    _check_names(problem, models, name)
    problem, projectors = without_models(problem, models, source)
    remover, explicit = None, set[int]()
    while remover is None:
        try:
            remover = _KernelRemover(problem, models, source, projectors, explicit)
        except _NeedsCoordinates as need:
            explicit.add(need.model)
    value = remover.objective
    for each in (*remover.g, *remover.t, *(model.b for model in models if model.b is not None)):
        value = value + 0 * cp.sum(each)  # so that each has columns, even if it is not used
    return Reading(
        source=source,
        problem=cp.Problem(cp.Minimize(value), remover.constraints + remover.definitions),
        models=models,
        g=remover.g,
        t=remover.t,
        bypassed=remover.bypassed or any(remover.extensions),
        definitions=len(remover.definitions),
        extensions=remover.extensions,
        projectors=projectors,
    )


def without_models(
    problem: cp.Problem, models: list[LinearModel], source: Source
) -> tuple[cp.Problem, list[Floats | None]]:
    """The problem in its plain form, less the constraints f = Fw + b and a kernel's relations between
    the columns of w; and each model's projector for those.
    """
    name, projectors = source.name, list[Floats | None]()
    rules = [rule for rule in problem.constraints if all(rule is not m.constraint for m in models)]
    rest = plain(cp.Problem(problem.objective, rules))
    for model in models:
        used = any(variable is model.f for variable in rest.variables())
        if used and not any(rule is model.constraint for rule in problem.constraints):
            raise InputError(
                f"the primal of {name} lacks the constraint that linear_model returned with {model.w}"
            )
        projectors.append(None)
        if source.width(model) is None:
            rest, projectors[-1] = without_relations(rest, model.w)
    return rest, projectors


def _check_names(problem: cp.Problem, models: list[LinearModel], name: str) -> None:
    names = [model.w.name() for model in models]
    if len(set(names)) < len(names):
        raise InputError(
            f"the primal of {name} has two models named {max(names, key=names.count)!r}: name the "
            'second, as in linear_model(rows, "v", kernel=...). Its intercept is then its f.intercept'
        )
    if any(each.name() == "b" and each is not models[0].b for each in problem.variables()):
        raise InputError(
            f'the primal of {name} has a variable of its own named "b", which is not the intercept '
            "and would be left out of predictions. For the intercept write f.intercept; "
            "give any other variable another name"
        )


def has_outputs(primal: Primal, rows: int) -> bool:
    """Whether the primal has several outputs, whatever else goes wrong with it on these targets."""
    with recording() as models, suppress(ValueError):
        primal(cp.Parameter((rows, 2)))
    return not models or models[0].f.ndim > 1


def check_outputs(reading: Reading, labels: Coding, y: Floats) -> None:
    """Require what predictions will be read from."""
    name = reading.source.name
    if labels == "classes" and reading.g[0].shape[1:] != (y.max() + 1,):
        raise InputError(
            f"the primal of {name} needs an output for each class: linear_model(F, outputs=...)"
        )
    if labels == "levels" and "thresholds" not in reading.problem.var_dict:
        raise InputError(f'the primal of {name} needs a variable named "thresholds"')


def _is_features(node: Node, F: Matrix) -> bool:
    if node is F or isinstance(F, cp.Expression) or not isinstance(node, cp.Constant):
        return node is F
    return node.shape == F.shape and abs(node.value - F).max() == 0


class _NeedsCoordinates(Exception):
    """A linear model's w is used as more than a norm, so each of its entries must be a functional."""

    def __init__(self, model: int) -> None:
        self.model = model


def _extension(model: LinearModel, source: Source, coordinates: bool) -> Extension | None:
    if not (model.blocks or coordinates):
        return None
    kernel = model.kernel or source.setting.kernel
    rows = source.setting.rows() if model.kernel is None else model.rows
    blocks = [block.functionals for block in model.blocks]
    return Extension(kernel, rows, blocks, coordinates=coordinates)


class _KernelRemover:
    """Gives a problem's `objective` and `constraints` in g and t. The `explicit` models get coordinates.

    `definitions` tie an f to its g, where an atom takes only variables.
    """

    def __init__(
        self,
        problem: cp.Problem,
        models: list[LinearModel],
        source: Source,
        projectors: list[Floats | None],
        explicit: set[int],
    ) -> None:
        self._models, self._source, self._projectors = models, source, projectors
        self.extensions = [_extension(each, source, n in explicit) for n, each in enumerate(models)]
        self.g = [
            cp.Variable((own.size if own else f.shape[0], *f.shape[1:]), name=f.name())
            for f, own in zip((model.f for model in models), self.extensions, strict=True)
        ]
        self.t = [signed_variable((), None, f"‖{model.w}‖") for model in models]
        self.definitions: list[cp.Constraint] = []
        self._path, self.bypassed = list[Node](), False
        self.rewrite = Rewriter(self._replace)
        self.constraints = [self.rewrite(rule) for rule in problem.constraints]
        self.objective = self.rewrite(problem.objective.expr)

    def _values(self, number: int, block: int | None = None) -> Node:
        """A model's Fw, or the Gw of one block of its extension."""
        g, extension, projector = self.g[number], self.extensions[number], self._projectors[number]
        if extension is None:
            # Not g itself, which CVXPY would square in the objective for an atom of its own.
            values = 1.0 * g
        elif block is None:
            values = g[: extension.rows.shape[0]]
        else:
            span = extension.spans[block]
            values = sparse.diags_array(1 / extension.scales[span], format="csr") @ g[span]
        return values if projector is None else values @ projector

    def _replace(self, node: Node) -> Node:
        source = self._source
        for number, (model, t) in enumerate(zip(self._models, self.t, strict=True)):
            if node is model.f:
                return shifted(self._values(number), model.b)
            for place, block in enumerate(model.blocks):
                if node is block.node:
                    return self._values(number, place)
            if is_matmul(node) and node.args[1] is model.w and _is_features(node.args[0], model.F):
                self.bypassed = True
                return self._values(number)
            if (norm := as_norm(node, model.w, t, source.quadratic, self.rewrite)) is not None:
                return norm
            if node is model.w and source.quadratic and source.width(model) is not None:
                if (extension := self.extensions[number]) and extension.has_coordinates:
                    return self._values(number, -1)
                raise _NeedsCoordinates(number)
            if node is model.w or node is model.F:
                raise self._refusal(node)
        self._path.append(node)
        if isinstance(node, kinds().perspective):
            rewritten = node
            self.definitions.extend(self._definitions(node))
        else:
            rewritten = self.rewrite.arguments(node)
        self._path.pop()
        return rewritten

    def _definitions(self, node: Node) -> Iterator[cp.Constraint]:
        for variable in node.args:
            if (value := self.rewrite(variable)) is not variable:
                yield variable == value

    def _refusal(self, node: Node) -> InputError:
        """It names the smallest term around the node that is not affine, or else its constraint."""
        around = [part for part in self._path if not isinstance(part, kinds().add)] or [node]
        curved = [
            part for part in around if isinstance(part, cp.Constraint) or not part.is_atom_affine()
        ]
        norm = "cp.sum_squares(w) or cp.norm(w)" if self._source.quadratic else "cp.norm1(beta)"
        return InputError(
            f"the primal of {self._source.name} uses {node} in {term(curved[-1] if curved else around[0])}, "
            f"which a kernel cannot express as it is written: use f, and {norm} of the whole "
            "variable, which mean the same in every feature space"
            + (
                ". With the linear kernel any convex use of w is allowed"
                if self._source.quadratic
                else ""
            )
        )


def supplying(features: list[Matrix], extensions: list[Extension | None]) -> Supply:
    """From each model's features for all of its g, which are scaled as its functionals are."""

    def supply(model: int, block: int, count: int, width: int | None) -> Matrix:
        extension = extensions[model] if model < len(extensions) else None
        if model >= len(features) or block > (len(extension.spans) if extension else 0):
            raise InputError("the primal states another problem each time that it is called")
        if extension is None:
            return features[model]
        span = extension.spans[block - 1] if block else slice(extension.rows.shape[0])
        own = features[model][span]
        if block:  # the rows' own scales are one
            own = own / extension.scales[span, None]
        return sparse.csr_array(own) if sparse.issparse(own) else own

    return supply
