"""The experiments and notebooks run, and say what the theory says."""

import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from support import ROOT, SHARED, needs_shared, sample


@pytest.fixture
def experiment(tmp_path):
    def run(name, *options):
        script = ROOT / "experiments" / f"{name}.py"
        done = subprocess.run(
            [sys.executable, script, "--out", tmp_path, "--repeats", "2", *options],
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert (tmp_path / f"{name}.png").stat().st_size > 5000
        table = pd.read_csv(tmp_path / f"{name}.csv")
        assert "error" not in table or table.error.isna().all()
        return table

    return run


def test_objectives(experiment):
    table = experiment("objectives", "--rows", "40")
    assert table.formulation.nunique() == 9
    assert table.difference.max() <= 1e-6


def test_sparsity_on_a_file(experiment, tmp_path):
    X, y, _ = sample("regression", rows=150)
    pd.DataFrame(X).assign(target=y).to_csv(tmp_path / "mine.csv", index=False)
    support = experiment("sparsity", "--data", tmp_path / "mine.csv").groupby("model").support.max()
    assert support["LP-SVR"] < support["epsilon-SVR"] < support["LS-SVR"] == 105


def test_the_sparsity_of_losses(experiment):
    support = experiment("losses", "--rows", "60").groupby("formulation").support.mean()
    assert support["C-SVM"] < support["LS-SVM"] == support["logistic"] == 42


def test_hsu_and_lin(experiment):
    table = experiment("hsu_lin", "--rows", "90")
    assert table.formulation.nunique() == 3
    assert table.test_error.mean() < 0.25


def test_nu_bounds(experiment):
    table = experiment("nu_bounds", "--rows", "300").dropna(subset="nu")
    assert ((table.bounded <= table.nu + 1e-9) & (table.nu <= table.share + 1e-9)).all()


def test_scaling(experiment):
    assert (experiment("scaling", "--rows", "100").gap <= 1e-6).tolist() == [True] * 8


def test_multiclass(experiment):
    assert experiment("multiclass", "--rows", "400").test_error.max() < 0.15


def test_selection_methods(experiment):
    table = experiment("selection_methods", "--rows", "120").groupby("formulation")
    assert table.test_error.max().max() < 1.0
    assert table.fits.max()["leave-one-out"] < table.fits.min()["grid, 5 folds"]


def test_per_machine(experiment):
    assert experiment("per_machine", "--rows", "150").test_error.max() < 0.3


def test_digits(experiment):
    assert experiment("usps", "--rows", "600").test_error.max() < 0.2


def test_time_series(experiment):
    errors = experiment("time_series", "--rows", "300").groupby("formulation").test_error.mean()
    assert errors.drop("linear autoregression").max() < errors["linear autoregression"]


@needs_shared
@pytest.mark.parametrize("name", ["text", "splice"])
def test_applications_on_their_data(experiment, name):
    assert experiment(name, "--data", SHARED / "data", "--rows", "500").test_error.min() < 0.1


@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_notebook_runs_and_only_solutions_pass_its_checks(path):
    notebook = nbformat.read(path, 4)
    assert any(
        "image/png" in output.get("data", {})
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    )
    checks = [cell for cell in notebook.cells if "check" in cell.metadata.get("tags", [])]
    solutions = (path.parent / "solutions" / f"{path.stem}.py").read_text(encoding="utf-8")
    again = [nbformat.v4.new_code_cell(cell.source) for cell in checks]
    notebook.cells += [nbformat.v4.new_code_cell(solutions), *again]
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}})
    client.comm_open_handlers.clear()  # its imitation of output widgets can stall until the timeout
    client.execute()
    assert len(checks) >= 2
    assert {cell.outputs[-1].text for cell in checks} == {"Not yet: the exercise is unanswered.\n"}
    assert {cell.outputs[-1].text for cell in again} == {"Correct.\n"}
    # A slider shows its function's error instead of raising it.
    assert not [o for cell in notebook.cells for o in cell.get("outputs", []) if "ename" in o]


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda path: path.stem
)
def test_manual_examples_run_and_links_lead_somewhere(path, tmp_path, monkeypatch):
    text, names = path.read_text(encoding="utf-8"), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (path.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
