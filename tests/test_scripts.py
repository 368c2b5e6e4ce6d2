"""The experiments and notebooks run, and say what the theory says."""

import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from support import ROOT, sample


@pytest.fixture
def experiment(tmp_path):
    def run(name, *options):
        script = ROOT / "experiments" / f"{name}.py"
        done = subprocess.run(
            [sys.executable, script, "--out", tmp_path, *options], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert (tmp_path / f"{name}.png").stat().st_size > 5000
        return pd.read_csv(tmp_path / f"{name}.csv")

    return run


def test_objectives(experiment):
    table = experiment("objectives", "--rows", "40")
    assert table.formulation.nunique() == 9
    assert table.difference.max() <= 1e-6


def test_sparsity_on_a_file(experiment, tmp_path):
    X, y, _ = sample("regression", rows=150)
    pd.DataFrame(X).assign(target=y).to_csv(tmp_path / "mine.csv", index=False)
    support = (
        experiment("sparsity", "--data", tmp_path / "mine.csv")
        .groupby("model")["support vectors"]
        .max()
    )
    assert support["LP-SVR"] < support["epsilon-SVR"] < support["LS-SVR"] == 100


def test_nu_bounds(experiment):
    table = experiment("nu_bounds", "--rows", "300").dropna()
    assert ((table.share >= table.nu) == (table["count"] == "support vectors")).all()


def test_scaling(experiment):
    assert (experiment("scaling", "--rows", "100").gap <= 1e-6).tolist() == [True] * 4


def test_multiclass(experiment):
    assert experiment("multiclass", "--rows", "400")["test accuracy"].min() > 0.85


@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_notebook(path):
    notebook = nbformat.read(path, 4)
    assert any(cell.get("outputs") for cell in notebook.cells), "store it with its outputs"
    NotebookClient(notebook, timeout=300).execute()
