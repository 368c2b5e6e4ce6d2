"""A table with text and gaps, from training to a file for ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from dualgap import load


@pytest.fixture
def table(dualgap):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": random.normal(size=150), "town": random.choice(["Oslo", "Åre", "a, b"], 150)}
    )
    frame["bought"] = np.where(frame.age + (frame.town == "Oslo") > 0.4, "yes", "no")
    frame.loc[::9, "age"], frame.loc[::13, "town"] = np.nan, None
    frame.to_csv("raw.csv", index=False)
    return frame


@pytest.mark.parametrize("command", ["train", "tune", "check"])
def test_a_refusal_names_the_column_and_the_flag(dualgap, table, command):
    for given, words in (("--impute", ("town", "--encode")), ("--encode", ("age", "--impute"))):
        message = dualgap(f"{command} raw.csv {given}", code=2).output
        assert all(word in message for word in words), message
    dualgap(f"{command} raw.csv --encode --impute")


def test_the_model_is_scikit_learns_on_a_table_filled_by_hand(dualgap, table):
    dualgap("train --encode --impute -g 0.5 -e 1e-8 raw.csv m")
    towns = OneHotEncoder().fit_transform(table[["town"]].fillna(table.town.mode()[0])).toarray()
    rows = np.column_stack([table.age.fillna(table.age.median()), towns])
    expected = SVC(gamma=0.5, tol=1e-9).fit(rows, table.bought)
    raw = pd.read_csv("raw.csv")[["age", "town"]]
    np.testing.assert_allclose(
        load("m").decision_function(raw), expected.decision_function(rows), atol=1e-5
    )

    table[["town", "age"]].to_csv("swapped.csv", index=False)
    dualgap("predict swapped.csv m out")
    assert Path("out").read_text().split() == expected.predict(rows).tolist()
    Path("new.csv").write_text("town,age\nBergen,1\nOslo,\n", encoding="utf-8")
    assert "in 1 of 2 rows: 'Bergen'" in dualgap("predict new.csv m out").output


@pytest.mark.parametrize("command", ["train -v 3", "tune -v 3"])
def test_the_imputer_never_sees_a_held_out_row(dualgap, table, monkeypatch, command):
    from sklearn.impute import SimpleImputer

    fit, sizes = SimpleImputer.fit, []
    monkeypatch.setattr(
        SimpleImputer, "fit", lambda self, X, y=None: sizes.append(len(X)) or fit(self, X, y)
    )
    dualgap(f"{command} --encode --impute raw.csv")
    assert sum(size <= 101 for size in sizes) >= 6  # two imputers in each of three folds


def test_onnx_runtime_takes_the_raw_columns(dualgap, table):
    dualgap("train --encode --impute --scale raw.csv m")
    dualgap("export m m.onnx")
    dualgap("predict raw.csv m out")
    columns = {
        "age": table[["age"]].to_numpy(np.float32),
        "town": table[["town"]].fillna("").to_numpy(object),
    }
    labels = onnxruntime.InferenceSession("m.onnx").run(None, columns)[0]
    assert labels.tolist() == Path("out").read_text().split()
    assert "LIBSVM" in dualgap("export m m.model", code=2).output


def test_one_label_in_two_spellings_and_a_no_break_space(dualgap):
    rows = "1\u00a0000;caf\u00e9\n1\u00a0100;cafe\u0301\n5;tea\n7;tea\n"
    Path("t.csv").write_text("x;drink\n" + rows, encoding="utf-8")
    dualgap("train --scale t.csv m")
    model = load("m")
    assert model.classes_.tolist() == ["café", "tea"]
    assert model[0].transform(pd.DataFrame({"x": [5, 1100]})).ravel().tolist() == [-1, 1]
