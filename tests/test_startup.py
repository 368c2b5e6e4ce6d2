import math
import os
import subprocess
import sys

import pytest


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
    estimators = modules_after("import dualgap.svm")
    assert not estimators & {"cvxpy", "matplotlib", "sklearn.preprocessing", "sklearn.svm"}


def test_a_cpu_without_vector_extensions_and_nowhere_to_cache(tmp_path):
    """Two points at distance 1 have the closed form α = 1 / (1 − k), and P = α."""
    script = """
import numba.core.caching, dualgap as d
numba.core.caching.CacheImpl._locator_classes = []
print(d.solve(d.formulations.CSVM(10), [[0], [1]], [0, 1], kernel=d.kernels.RBF(1)).certificate.primal)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True, env=environment
    )
    assert float(done.stdout) == pytest.approx(1 / (1 - math.exp(-1)), rel=1e-6)
    assert "compiling" in done.stderr
    assert not any(tmp_path.iterdir())
