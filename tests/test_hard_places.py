"""Limits, and surroundings that are less kind than a developer's machine."""

import errno
import gzip
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from support import sample

from dualgap import solve
from dualgap._support import resources
from dualgap.errors import DualgapWarning
from dualgap.formulations import CSVM

SOLVE = """
import dualgap as d
print(d.solve(d.formulations.CSVM(10), [[0], [1]], [0, 1], kernel=d.kernels.RBF(1)).certificate.primal)
"""
CAP = "import resource; resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)\n"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and devices")


def python(script, *arguments, code=0, stdout=subprocess.PIPE, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        stdout=stdout, stderr=subprocess.PIPE, text=True, env=os.environ | environment,
    )  # fmt: skip
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_a_damaged_or_full_cache_costs_only_time(tmp_path):
    script = """
import numpy as np
from dualgap.kernels import RBF
rows = np.tile(np.eye(2), (1500, 1))  # a few rows would not be compiled for
print(RBF(1).gram(rows).matrix()[0, 1])
"""
    full = "import numba.core.caching as c, os\nc.IndexDataCacheFile.save = lambda *_: os.write(-1, b'')\n"
    for prelude, compiles in (("", True), (full, True), ("", True), ("", False)):
        done = python(prelude + script, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DISABLE_JIT="1")
        assert float(done.stdout) == pytest.approx(math.exp(-2))
        assert ("compiling" in done.stderr) == compiles
        if not (tmp_path / "cut").exists():
            for path in tmp_path.rglob("*.nb?"):
                path.write_bytes(path.read_bytes()[:40])
            (tmp_path / "cut").touch()


def test_a_python_without_lzma():
    done = python("import sys; sys.modules['lzma'] = None; import dualgap.svm" + SOLVE)
    assert float(done.stdout) == pytest.approx(1 / (1 - math.exp(-1)), rel=1e-6)


def test_a_fit_that_outlives_the_main_script():
    script = """
import threading, numpy as np
from dualgap import svm
X = np.random.default_rng(0).normal(size=(4000, 3))
def late():
    threading.main_thread().join()
    print(svm.SVC().fit(X, X[:, 0] * X[:, 1] > 0).score(X, X[:, 0] * X[:, 1] > 0))
threading.Thread(target=late).start()
"""
    assert float(python(script).stdout) > 0.95


@linux
def test_a_file_that_expands_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"1 1:1\n" * 2_000_000) * 350)
    done = python(
        CAP + "from dualgap.cli import main; main()",
        "train",
        tmp_path / "big.gz",
        tmp_path / "m",
        code=2,
    )
    assert "once expanded. The limit is" in done.stderr


@linux
def test_many_machines_predict_many_rows_under_a_memory_cap():
    script = """
import numpy as np
from dualgap import svm
random = np.random.default_rng(0)
centres, y = 4 * random.normal(size=(100, 8)), np.arange(50_000) % 100
X = centres[y] + random.normal(size=(len(y), 8))
print(svm.SVC().fit(X[:2000], y[:2000]).score(X, y))
"""
    assert float(python(CAP + script).stdout) > 0.95


@linux
def test_redirected_output_is_written_and_not_replaced(tmp_path):
    with open(tmp_path / "out", "w") as file:
        python(
            "from dualgap._support.storage import *; write_text('/dev/stdout', 'x')", stdout=file
        )
        assert os.path.samestat(os.fstat(file.fileno()), (tmp_path / "out").stat())
    assert (tmp_path / "out").read_text() == "x"


def test_a_read_only_file_is_kept_and_a_read_only_folder_is_written_in(tmp_path, monkeypatch):
    from dualgap._support.storage import write_text

    (path := tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "access", lambda at, mode: at != path)  # root may write anything
    with pytest.raises(ValueError, match="read-only"):
        write_text(path, "new")
    assert path.read_text() == "old"
    monkeypatch.setattr(os, "access", lambda at, mode: at != tmp_path)
    before = path.stat()
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_ino) == ("new", before.st_ino)


def test_a_full_disk_loses_the_checkpoint_and_keeps_the_fit(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    X, y, _ = sample()
    with pytest.warns(DualgapWarning, match="progress.npz could not be written"):
        solution = solve(CSVM(), X, y, checkpoint=tmp_path / "progress.npz")
    np.testing.assert_array_equal(solution.coef, solve(CSVM(), X, y).coef)


def test_a_containers_memory_and_a_silent_blas(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("1000\n")
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert (resources.free_memory(), resources.threads_asked_for()) == (0, 1)
