"""The notebooks are stored readable, and run. `test_course_checks.py` tests their checks."""

import re

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_notebook_is_stored_readable_and_runs(path):
    notebook = nbformat.read(path, 4)
    prose = " ".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert 600 <= len(prose.split()) <= 1500
    assert all(
        part in prose for part in ("you will be able to", "<summary>Solution", "## References")
    )
    stored = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = {kind for output in stored for kind in output.get("data", {})}
    assert "image/png" in kinds
    assert not any("widget" in kind for kind in kinds)
    assert not [
        each
        for each in stored
        if each.get("name") == "stderr" or "compiling" in each.get("text", "")
    ]

    checks = [cell for cell in notebook.cells if "check" in cell.metadata.get("tags", [])]
    solutions = (path.parent / "solutions" / f"{path.stem}.py").read_text(encoding="utf-8")
    again = [nbformat.v4.new_code_cell(cell.source) for cell in checks]
    # A slider must still work once the cells below it have run.
    code = "\n".join(cell.source for cell in notebook.cells)
    moves = "\n".join(f"{name}()" for name in re.findall(r"@slider.*\ndef (\w+)", code))
    notebook.cells += [*map(nbformat.v4.new_code_cell, (moves, solutions)), *again]
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}})
    client.coalesce_streams = True  # one `print` can arrive in two pieces
    client.comm_open_handlers.clear()  # its imitation of output widgets can stall until the timeout
    client.execute()
    assert len(checks) >= 2
    assert all("the exercise is unanswered" in cell.outputs[-1].text for cell in checks)
    assert all("Correct" in cell.outputs[-1].text for cell in again)
    # A slider shows its function's error instead of raising it, and a derivation's check prints it.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [each for each in outputs if "ename" in each or "False" in each.get("text", "")]
