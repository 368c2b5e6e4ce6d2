import math
import os
import subprocess
import sys

import pytest

from dualgap._support.compiled import jit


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


@pytest.mark.parametrize(
    "model",
    [
        "SVC().fit(X, y)",
        "SVC(kernel='poly').fit(X, y == 1)",
        "SVC(kernel='laplacian', C=30, class_weight={0: 0.3}).fit(X, y)",
    ],
)
def test_a_fresh_install_fits_without_compiling_and_gives_the_same_bits(model, tmp_path):
    script = f"""
from sklearn.datasets import load_iris
from dualgap._support.compiled import jit
from dualgap.svm import SVC
jit._allowance.left = SECONDS
X, y = load_iris(return_X_y=True)
fitted = {model}
print(fitted.dual_coef_.tolist(), fitted.decision_function(X).tolist(), fitted.predict(X))
print([(each.primal, each.dual, each.kkt_violation) for each in fitted.certificate_.machines])
"""

    def run(seconds, **environment):
        command = [sys.executable, "-c", script.replace("SECONDS", seconds)]
        return subprocess.run(
            command, check=True, capture_output=True, text=True, env=os.environ | environment
        )

    fresh = run("60", NUMBA_CACHE_DIR=str(tmp_path))
    assert "compiling" not in fresh.stderr
    assert fresh.stdout == run("0").stdout


def test_a_loop_is_compiled_once_python_would_be_too_slow(monkeypatch):
    monkeypatch.setattr(jit, "_allowance", jit._Allowance(1.0))
    monkeypatch.setattr(jit._QuickCache, "is_empty", lambda self: True)

    @jit.compiled_when_repaid(lambda count: count)
    def doubled(count):
        return 2 * count

    assert doubled(3) == 6
    assert not doubled.signatures
    assert doubled(10**7) == 2 * 10**7
    assert doubled.signatures
    assert jit._allowance.left == 0
