import subprocess
import sys


def modules_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], check=True, capture_output=True, text=True
        ).stdout.split()
    )


def test_slow_libraries_are_imported_only_when_used():
    assert not modules_after("import dualgap, dualgap.cli") & {"numpy", "numba", "sklearn", "cvxpy"}
    solving = "import dualgap as d; d.solve(d.formulations.CSVM(), [[0], [1]], [0, 1])"
    assert not modules_after(solving) & {"sklearn", "cvxpy", "pandas", "matplotlib"}
