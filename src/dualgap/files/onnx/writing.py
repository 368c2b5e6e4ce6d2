"""ONNX files that predict as the model does."""

import json
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

from dualgap._support.arrays import Floats, Labels
from dualgap.errors import InputError
from dualgap.files.onnx import machines
from dualgap.files.onnx.graph import Graph, Tensor, beside
from dualgap.files.onnx.inputs import Input, Subject, fed, inputs_for, rounded
from dualgap.files.onnx.steps import Column, as_matrix, columns_of, transformed
from dualgap.machines.probability import COUPLING_ERROR
from dualgap.machines.trial import ADVICE, Trial


class Output(NamedTuple):
    """What the graph gives, what the model gives on the trial's rows, and by how much they may differ."""

    value: Tensor
    expected: Any
    allowed: float = 0.0
    continuous: bool = False


def to_bytes(fitted: Any) -> bytes:
    """The file's contents, once ONNX Runtime has been seen to give the model's results from them."""
    with warnings.catch_warnings(action="ignore"):  # scikit-learn's, about our trial rows
        try:
            subject = Subject(fitted)
            inputs = inputs_for(subject)
            trial = subject.trial(rounded(subject.rows, inputs))
        except InputError:
            raise
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"an ONNX file of this model could not be checked, so none was written: {error}"
            ) from error
        graph = Graph(inputs)
        outputs = _outputs(subject, _values(subject, graph, inputs), trial)
    declared = {name: (own.dtype, [None, len(own.columns)]) for name, own in inputs.items()}
    # The precision of the results follows that of the inputs, unless they need more.
    narrow = trial.accepts(trial.values.astype(np.float32))
    narrow &= all(own.dtype != np.float64 for own in inputs.values())
    results = {
        _unlike(name, inputs): (value, _result_type(expected, narrow), [None, *expected.shape[1:]])
        for name, (value, expected, *_) in outputs.items()
    }
    _check(graph.model(declared, results), fed(subject.rows, inputs), outputs, trial)
    del results[_unlike("values", inputs)]
    content = graph.model(declared, results)
    onnx.helper.set_model_props(content, _description(subject))
    return bytes(content.SerializeToString())


def _values(subject: Subject, graph: Graph, inputs: Mapping[str, Input]) -> Tensor:
    """The machines' values. Like the model, the graph refuses a row that has a gap by then."""
    unused = Column(graph.constant(0.0), 0)
    table = [unused] * subject.rows.shape[1]
    for name, (columns, dtype) in inputs.items():
        given = Tensor(graph, name)
        own = (
            [Column(given, 0, True)]
            if dtype is object
            else columns_of(given.astype(float), len(columns))
        )
        for place, column in zip(columns, own, strict=True):
            table[place] = column
    for step in subject.steps:
        table = list(transformed(step, table))
    x = as_matrix(table)
    faulty = (x - x).sum().is_nan().astype(np.int64)
    x = x + graph.lookup(np.zeros(1), faulty, "a value is missing or infinite")
    return machines.machine_values(subject.model, x)


def _outputs(subject: Subject, values: Tensor, trial: Trial) -> dict[str, Output]:
    """Their names and shapes are those that skl2onnx gives. "values" is only for the check."""
    machine, labelling, own = subject.machine, subject.model.labelling, trial.values
    checked = Output(values, own, trial.allowed, continuous=True)
    if trial.regression:
        return {"variable": checked, "values": checked}
    if labelling is None:
        label = (values >= 0).where(np.array(1), np.array(-1))
        inside = Output(label, np.where(own >= 0, 1, -1))
        return {"label": inside, "scores": checked, "values": checked}

    classes, break_ties = _storable(labelling.classes), bool(machine.break_ties)
    number = machines.winners(labelling, values, break_ties=break_ties)
    label = values.graph.op("Gather", classes, number)
    allowed = 2 * checked.allowed * own.shape[1] + 1e-6 * len(classes)
    decisions = labelling.decisions(own, machine.decision_function_shape)
    if labelling.sigmoids is not None:
        chances = machines.probabilities(labelling, values)
        second = Output(chances, labelling.probabilities(own), COUPLING_ERROR)
    elif len(classes) == 2:
        f = (
            values
            if labelling.rule == "vote"
            else machines.scores(labelling, values) @ np.c_[[-1.0, 1.0]]
        )
        second = Output(beside([-f, f]), np.c_[-decisions, decisions], allowed)
    elif machine.decision_function_shape == "ovo":
        second = checked
    else:
        second = Output(machines.scores(labelling, values), decisions, allowed)
    labels = Output(label, classes[labelling.winners(own, break_ties=break_ties)])
    return {"label": labels, "probabilities": second, "values": checked}


def _storable(classes: Labels) -> Any:
    """As strings, or as 64-bit whole numbers."""
    if all(isinstance(each, str) for each in classes):
        return np.array(classes.tolist(), object)
    if classes.dtype.kind not in "biuf" or not (np.abs(classes.astype(float)) < 2.0**63).all():
        raise InputError(f"ONNX takes text or 64-bit whole numbers as labels, and not {classes}")
    return classes.astype(np.int64)


def _result_type(expected: Floats | Labels, narrow: bool) -> Any:
    return np.float32 if narrow and expected.dtype.kind == "f" else expected.dtype


def _unlike(name: str, taken: Mapping[str, Input]) -> str:
    """An output gives way to a column of the same name."""
    return _unlike(f"{name}_", taken) if name in taken else name


def _check(
    content: onnx.ModelProto, feed: dict[str, Any], outputs: Mapping[str, Output], trial: Trial
) -> None:
    found = onnxruntime.InferenceSession(content.SerializeToString()).run(None, feed)
    for (name, (_, expected, allowed, continuous)), result in zip(
        outputs.items(), found, strict=True
    ):
        what = f'output "{name}"'
        if fault := trial.difference(what, result, expected, allowed, continuous=continuous):
            raise InputError(
                f"an ONNX file would not predict as this model does: {fault}. {ADVICE}"
            )


def _description(subject: Subject) -> dict[str, str]:
    """The order of the columns of X and of the scores, as JSON."""
    labelling = subject.model.labelling
    lists = {"feature_names": subject.names, "classes": labelling and labelling.classes}
    return {key: json.dumps(each.tolist()) for key, each in lists.items() if each is not None}
