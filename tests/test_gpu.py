"""`on_gpu`: its refusals and its routing anywhere, and its arithmetic where there is a GPU."""

import importlib.util
import multiprocessing
import pickle
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rounding import (
    HARD,
    in_long_double,
    needs_long_double,
    normal,
    thinned,
)
from scipy import sparse
from sklearn.metrics import pairwise

from dualgap import InputError, TooLargeError, audit, load, on_gpu, save, solve
from dualgap._support.arrays import EPSILON
from dualgap._support.threads import current_device, parallel_map, thread_count
from dualgap.formulations import CSVM, LSSVM, EpsilonSVR, Logistic, NuSVM, OneClass
from dualgap.gram import device
from dualgap.gram.outputs import summed_error
from dualgap.kernels import ARD, RBF, Laplacian, Linear, Polynomial, Sigmoid
from dualgap.svm import SVC


def gpu_count():
    if not importlib.util.find_spec("cupy"):
        return 0
    import cupy

    try:
        return cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError:
        return 0


needs_gpu = pytest.mark.skipif(not gpu_count(), reason="there is no NVIDIA GPU with CuPy")


def hashed(X):
    """The same rows, among far more features than there are non-zeros."""
    return sparse.csr_array((X.data, X.indices * 5003, X.indptr), (X.shape[0], X.shape[1] * 5003))


def labelled(count, width):
    X = normal(count, width)
    noise = np.random.default_rng(3).normal(scale=0.3, size=count)
    return X, np.sign(width * X[:, 0] * X[:, 1] + noise)


# Without a GPU.


@pytest.fixture
def fresh_import(monkeypatch):
    """Has `on_gpu` import CuPy again, and forgets afterwards what that gave."""
    monkeypatch.setitem(sys.modules, "dualgap.gram.device_tiles", None)
    monkeypatch.delitem(sys.modules, "dualgap.gram.device_tiles")


def test_without_cupy_the_error_gives_the_install_step(monkeypatch, fresh_import):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match=r'needs CuPy.*pip install "\.\[gpu\]"'), on_gpu():
        pass
    assert current_device() is None


def test_without_a_gpu_the_error_gives_the_cause(monkeypatch):
    def refuse():
        raise RuntimeError("cudaErrorNoDevice")

    stand_in = types.SimpleNamespace(Device=refuse)
    monkeypatch.setitem(sys.modules, "dualgap.gram.device_tiles", stand_in)
    with pytest.raises(InputError, match=r"no GPU.*\[gpu\].*cudaErrorNoDevice"), on_gpu():
        pass


def test_nothing_else_imports_cupy():
    code = """
import sys, dualgap
dualgap.on_gpu, dualgap.kernels.RBF()([[0.0], [1.0]])
assert not {"cupy", "dualgap.gram.device_tiles"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


class StandIn:
    """Computes nothing: a NaN in a result shows that the work came here."""

    releases = 0

    def products(self, recipe, layout, left, rows, cols, weights, precision):
        return np.full((len(weights), len(rows)), np.nan)

    def block(self, recipe, layout, left, rows, cols, precision):
        return np.full((len(rows), len(cols)), np.nan, precision)

    def release(self):
        self.releases += 1


@pytest.fixture
def stand_in(monkeypatch):
    only = StandIn()
    monkeypatch.setattr(device, "_opened", lambda: only)
    return only


def goes_there(gram, count=None):
    some = np.arange(count or gram.size)
    return np.isnan(gram.product(some, some, np.ones(len(some)))).all()


@pytest.mark.parametrize(
    "kernel",
    [RBF(), Laplacian(), Polynomial(), Sigmoid(), ARD((1, 2, 3)), 2 * RBF() + Linear()],
    ids=lambda kernel: type(kernel).__name__,
)
def test_long_products_go_there_inside_the_block_only(stand_in, kernel):
    X = normal(4000, 3)
    gram = kernel.gram(X)
    assert not goes_there(gram)
    with on_gpu():
        assert goes_there(gram)
        assert not goes_there(gram, 100)
        assert np.isnan(kernel.basis(X).expand(X, np.ones(4000))).all()
    assert not goes_there(gram)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [3, 40])
def test_the_expansions_that_sums_and_length_scales_hand_on(form, width):
    X, new, weights = normal(50, width), normal(30, width, seed=1), np.cos(np.arange(50))
    lengths = np.linspace(0.5, 2, width)
    kernel = 3 * ARD(lengths) + Linear() + (lambda A, B: pairwise.laplacian_kernel(A, B, 0.1))
    K = 3 * pairwise.rbf_kernel(new / lengths, X / lengths, 0.5) + new @ X.T
    K += pairwise.laplacian_kernel(new, X, 0.1)
    found = kernel.basis(form(X)).expand(form(new), weights)
    np.testing.assert_allclose(found, K @ weights, rtol=0, atol=1e-12)


def test_several_outputs_and_wide_blocks_go_there(stand_in):
    narrow, wide = RBF().gram(normal(4000, 3)), RBF().gram(normal(600, 1000))
    every, some = np.arange(4000), np.arange(600)
    with on_gpu():
        assert np.isnan(narrow.products(every, every, np.ones((3, 4000)))).all()
        assert np.isnan(wide.block(some, some)).all()
        assert not np.isnan(narrow.block(some, every)).any()  # quicker to compute than to copy


def test_what_cannot_go_there_is_right_on_the_cpu(stand_in):
    count, each = 3000, 200
    entries = normal(count, each).ravel(), np.arange(count * each), each * np.arange(count + 1)
    every, weights = np.arange(count), np.cos(np.arange(count))
    very_wide, X = sparse.csr_array(entries), normal(count, 3)
    cases = [
        (RBF(0.5), very_wide, pairwise.rbf_kernel(very_wide, gamma=0.5)),
        (Linear(), X, X @ X.T),
        (RBF(0.5) * RBF(0.25), X, pairwise.rbf_kernel(X, gamma=0.75)),
    ]
    for kernel, rows, K in cases:
        with on_gpu():
            found = kernel.gram(rows).product(every, every, weights)
        np.testing.assert_allclose(found, K @ weights, rtol=0, atol=1e-11)


def test_it_reaches_the_threads_that_work_for_the_block_and_no_others(stand_in):
    together = threading.Barrier(thread_count())

    def seen(_):
        together.wait(60)  # so that each item has a thread of its own
        return current_device()

    items = range(together.parties)
    with on_gpu(), ThreadPoolExecutor(1) as other:
        assert set(parallel_map(seen, items)) == {stand_in}
        assert other.submit(current_device).result() is None
    assert set(parallel_map(seen, items)) == {None}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_uses_the_cpu(stand_in):
    with on_gpu(), multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply(current_device) is None


def test_the_outermost_block_releases_the_gpu_even_after_an_error(stand_in):
    def fail_inside():
        with on_gpu():
            with on_gpu():
                pass
            assert (current_device(), stand_in.releases) == (stand_in, 0)
            raise KeyError

    with pytest.raises(KeyError):
        fail_inside()
    assert (current_device(), stand_in.releases) == (None, 1)


# On a GPU.


@pytest.fixture
def trips(monkeypatch):
    """Sends even the smallest work to the GPU, and lists what went. A test that sends none fails."""
    from dualgap.gram.device_tiles import _Pass

    names, over = [], _Pass.over

    def listed(self, name, *arguments):
        names.append(name)
        over(self, name, *arguments)

    monkeypatch.setattr(_Pass, "over", listed)
    monkeypatch.setattr(device, "_TRIP_WORK", 0)
    monkeypatch.setattr(device, "_COPY_WORK", 0)
    yield names
    assert names


PEERS = [
    (RBF(0.7), lambda A, B: pairwise.rbf_kernel(A, B, gamma=0.7)),
    (Laplacian(0.2), lambda A, B: pairwise.laplacian_kernel(A, B, gamma=0.2)),
    (Polynomial(3, 0.5, 1), lambda A, B: pairwise.polynomial_kernel(A, B, 3, 0.5, 1)),
    (Sigmoid(0.8, -0.3), lambda A, B: pairwise.sigmoid_kernel(A, B, 0.8, -0.3)),
]
# No size is a whole number of tiles, and no width of stages.
FORMS = {
    "one feature": lambda count, seed: normal(count, 1, seed) / 3,
    "narrow": lambda count, seed: normal(count, 5, seed),
    "wide": lambda count, seed: normal(count, 203, seed),
    "sparse": lambda count, seed: thinned(normal(count, 150, seed), 0.03),
}


@needs_gpu
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("kernel", "peer"), PEERS, ids=[type(k).__name__ for k, _ in PEERS])
def test_every_operation_agrees_with_scikit_learn(trips, kernel, peer, form):
    X, new, random = FORMS[form](331, 0), FORMS[form](77, 1), np.random.default_rng(0)
    rows, cols = random.integers(331, size=150), random.integers(331, size=203)
    gram, K, weights = kernel.gram(X), peer(X, X), random.normal(size=(11, 203))
    block, coef = K[rows][:, cols], random.normal(size=331)
    checks = [
        (lambda: gram.product(rows, cols, weights[0]), block @ weights[0], 1e-11),
        (lambda: gram.product(rows, cols[:1], weights[0, :1]), block[:, 0] * weights[0, 0], 1e-11),
        (lambda: gram.product(rows, cols, weights[0], np.float32), block @ weights[0], 1e-3),
        (lambda: gram.products(rows, cols, weights), weights @ block.T, 1e-11),
        (lambda: gram.block(rows, cols), block, 1e-12),
        (lambda: gram.block(rows, cols, np.float32), block, 1e-4),
        (lambda: gram.square(rows), K[rows][:, rows], 1e-12),
        (lambda: gram.against(new), peer(new, X), 1e-12),
        (lambda: gram.expand(new, coef), peer(new, X) @ coef, 1e-11),
    ]
    with on_gpu():
        for compute, expected, allowed in checks:
            before = len(trips)
            np.testing.assert_allclose(compute(), expected, rtol=0, atol=allowed)
            assert len(trips) > before
        square = gram.square(rows)
    assert np.array_equal(square, square.T)


@needs_gpu
@pytest.mark.parametrize("form", ["narrow", "sparse"])
def test_columns_that_take_several_launches(trips, monkeypatch, form):
    monkeypatch.setattr("dualgap.gram.device_tiles._LAUNCH_WORK", 1)
    monkeypatch.setattr("dualgap.gram.device_tiles._HELD_VALUES", 1)
    X, every, weights = FORMS[form](331, 0), np.arange(331), normal(3, 331)
    gram, K = RBF(0.7).gram(X), pairwise.rbf_kernel(X, gamma=0.7)
    with on_gpu():
        sums, block = gram.products(every, every, weights), gram.block(every, every)
    np.testing.assert_allclose(sums, weights @ K, rtol=0, atol=1e-12)
    np.testing.assert_allclose(block, K, rtol=0, atol=1e-12)
    assert trips == ["multiply"] * 6 + ["store"] * 6


@needs_gpu
def test_hashed_features_that_training_never_saw(trips):
    X, new = hashed(thinned(normal(300, 400), 0.005)), hashed(thinned(normal(500, 400, 1), 0.02))
    with on_gpu():
        found = RBF(0.7).gram(X).expand(new, weights := np.cos(np.arange(300)))
    expected = pairwise.rbf_kernel(new, X, gamma=0.7) @ weights
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@needs_gpu
@needs_long_double
@pytest.mark.parametrize("case", HARD)
def test_the_envelope_bounds_each_value_and_each_sum(trips, case):
    kernel, X = HARD[case][0], HARD[case][1]()
    gram, every = kernel.gram(X), np.arange(X.shape[0])
    rows, envelope = every[::20], gram.envelope
    K, weights = in_long_double(kernel, X, rows), normal(3, len(every), seed=4)
    with on_gpu():
        values = gram.block(rows, every)
        one = gram.product(every, every, weights[0])[rows]
        several = gram.products(rows, every, weights)
    assert (np.abs(values - K) <= EPSILON * np.outer(envelope[rows], envelope)).all()
    bounds = EPSILON * np.outer(summed_error(weights * envelope), envelope[rows])
    assert (np.abs(one - K @ weights[0]) <= bounds[0]).all()
    assert (np.abs(several - weights @ K.T) <= bounds).all()


@needs_gpu
@needs_long_double
@pytest.mark.parametrize("period", [1, 16, 64, 4096, 131_072])
def test_the_envelope_holds_in_whatever_order_the_signs_come(trips, period):
    """K is nearly constant, so that partial sums of one sign dwarf the total."""
    kernel, X = RBF(1e-3), normal(262_144, 2)
    gram, every, rows = kernel.gram(X), np.arange(len(X)), np.arange(10)
    signs = np.where(every // period % 2, 1.0, -1.0)
    exact = (in_long_double(kernel, X, rows) * signs).sum(axis=1)
    bound = EPSILON * gram.envelope[rows] * summed_error(gram.envelope)
    with on_gpu():
        for asked in (rows, every):  # the columns are split among threads in different ways
            assert (np.abs(gram.product(asked, every, signs)[rows] - exact) <= bound).all()


@needs_gpu
@pytest.mark.parametrize("form", ["wide", "sparse"])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_every_run_gives_the_same_bits(trips, form, precision):
    gram, every = RBF().gram(FORMS[form](20_000, 0)), np.arange(20_000)
    with on_gpu():
        runs = [gram.product(every, every, np.cos(every), precision) for _ in range(5)]
    assert len({run.tobytes() for run in runs}) == 1


@needs_gpu
@pytest.mark.parametrize(
    ("formulation", "kernel", "options"),
    [
        (CSVM(), RBF(2), {}),
        (CSVM(), Laplacian(0.5), {}),
        (CSVM(), 0.5 * RBF(2) + Polynomial(2), {}),
        (CSVM(), RBF(2), {"rank": 100}),
        (NuSVM(0.5), RBF(2), {}),
        (OneClass(0.3), RBF(2), {}),
        (EpsilonSVR(), ARD((0.5, 0.5, 1, 1, 2)), {}),
        (LSSVM(), RBF(2), {"solver": "cg"}),
        (Logistic(), RBF(2), {}),
    ],
    ids=str,
)
def test_the_optimum_is_the_cpus(trips, formulation, kernel, options):
    X, y = labelled(4000, 5)
    data = (X,) if isinstance(formulation, OneClass) else (X, y)
    cpu = solve(formulation, *data, kernel=kernel, gap=1e-8, **options)
    with on_gpu():
        gpu = solve(formulation, *data, kernel=kernel, gap=1e-8, **options)
        outputs = gpu.decision_function(X)
    assert gpu.converged
    for lower, upper in ((cpu, gpu), (gpu, cpu)):
        rounding = lower.certificate.rounding + upper.certificate.rounding
        assert lower.certificate.dual <= upper.certificate.primal + rounding
    np.testing.assert_allclose(outputs, gpu.decision_function(X), rtol=0, atol=1e-9)


@needs_gpu
@pytest.mark.parametrize("form", [np.asarray, lambda X: thinned(X, 0.2)], ids=["dense", "sparse"])
def test_a_fit_of_real_size_repeats_and_passes_an_audit_on_the_cpu(form):
    X, y = labelled(20_000, 40)
    X = form(X)
    with on_gpu():
        first, second = (solve(CSVM(), X, y, kernel=RBF(), gap=1e-7) for _ in range(2))
    assert np.array_equal(first.coef, second.coef)
    claimed, found = first.certificate, audit(first, X, y)
    assert found.relative_gap <= 1e-7
    assert abs(found.gap - claimed.gap) <= found.rounding + claimed.rounding


@needs_gpu
def test_a_model_of_several_machines_needs_no_gpu_afterwards(trips, tmp_path):
    X = normal(6000, 5)
    y = X[:, :4].argmax(axis=1)
    with on_gpu():
        model = SVC(gap=1e-8).fit(X, y)
        outputs = model.decision_function(X)
        save(model, tmp_path / "model.dualgap")
        pickled = pickle.dumps(model)
    assert b"cupy" not in pickled
    for copy in (pickle.loads(pickled), load(tmp_path / "model.dualgap")):
        np.testing.assert_allclose(copy.decision_function(X), outputs, rtol=0, atol=1e-9)
    assert np.mean(SVC(gap=1e-8).fit(X, y).predict(X) == model.predict(X)) > 0.999


@needs_gpu
def test_rows_on_disk(trips, tmp_path):
    X, y = labelled(8000, 40)
    np.save(tmp_path / "rows.npy", X)
    with on_gpu():
        rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
        solution = solve(CSVM(), rows, y, kernel=RBF(), memory_mb=2)
    assert audit(solution, X, y).relative_gap <= 1e-6


@needs_gpu
def test_too_little_memory_is_a_clear_error_and_all_is_given_back(trips):
    import cupy

    pool, every = cupy.get_default_memory_pool(), np.arange(4000)
    gram, limit = RBF().gram(normal(4000, 100)), pool.get_limit()
    with on_gpu():
        pool.free_all_blocks()
        pool.set_limit(size=2**20)
        try:
            with pytest.raises(TooLargeError, match="GPU has too little free memory"):
                gram.product(every, every, np.ones(4000))
        finally:
            pool.set_limit(size=limit)
        assert np.isfinite(gram.product(every, every, np.ones(4000))).all()
    assert pool.total_bytes() == 0
