import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import svm as peers
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from support import sample

from dualgap import InputError, Study, compare
from dualgap import formulations as F
from dualgap.kernels import RBF
from dualgap.solvers import SMO
from dualgap.study import runs

X, y, _ = sample(rows=90)
SETS = {"two": (X, y), "three": sample(rows=90, classes=3)[:2]}
METHODS = {"C-SVM": F.CSVM(2), "LS-SVM": F.LSSVM(2)}


def timeless(study):
    return study.frame.drop(columns=["seconds", "tuning_seconds"])


def test_the_same_seed_gives_the_same_runs_on_the_same_splits():
    methods = METHODS | {"peer": peers.SVC(C=2, gamma=0.5, tol=1e-8)}
    first, again, other = (
        compare(methods, SETS, kernel=RBF(0.5), repeats=3, seed=seed) for seed in (1, 1, 2)
    )
    pd.testing.assert_frame_equal(timeless(first), timeless(again))
    assert not timeless(first).equals(timeless(other))
    assert len(first.frame) == 18
    errors = first.frame.pivot_table("test_error", ["data", "repeat"], "formulation")
    np.testing.assert_array_equal(errors["C-SVM"], errors["peer"])
    assert first.frame.gap.abs().max() <= 1e-6
    assert first.versions["numpy"] == np.__version__


def test_tuning_and_scaling_see_only_the_training_part():
    train, grid = (100 * X[:60], y[:60]), {"C": [0.1, 10], "gamma": [0.1, 3]}
    data = {"fixed": (*train, 100 * X[60:], y[60:])}
    study = compare({"C-SVM": F.CSVM()}, data, kernel=RBF(), grids=grid, scale=True)
    (row,) = study.frame.itertuples()
    searched = {f"svc__{name}": values for name, values in grid.items()}
    pipeline = make_pipeline(MinMaxScaler((-1, 1)), peers.SVC(tol=1e-8))
    peer = GridSearchCV(
        pipeline, searched, cv=StratifiedKFold(3, shuffle=True, random_state=0)
    ).fit(*train)
    assert row.parameters.startswith(f"C={peer.best_params_['svc__C']:g}")
    gamma = float(row.parameters.split("gamma=")[1].rstrip(")"))
    peer = pipeline.set_params(svc__C=peer.best_params_["svc__C"], svc__gamma=gamma).fit(*train)
    assert row.test_error == pytest.approx(1 - peer.score(100 * X[60:], y[60:]))
    assert row.support == len(peer[-1].support_)


def test_solvers_columns_and_failures():
    methods = {"plain": F.CSVM(), "fair": F.FairSVM(), "sphere": F.SVDD(), "too wide": F.NuSVM(1.0)}
    data, solvers = {"uneven": (X, X[:, 0] > 0.5)}, ["smo", "clarabel-primal"]
    study = compare(
        methods, data, kernel=RBF(0.5), repeats=2, solvers=solvers, given={"sensitive": X[:, 0]}
    )
    failed = study.frame[study.frame.error != ""]
    assert set(failed.formulation) == {"too wide"}
    assert "largest feasible nu" in repr(study)
    objectives = study.objectives()
    np.testing.assert_allclose(objectives["smo"], objectives["clarabel-primal"], rtol=2e-6)
    with pytest.raises(InputError, match="not on one scale"):
        study.paired_test("plain", "fair", "objective")


def test_the_paired_test_allows_for_overlap():
    study = compare(
        {"weak": F.CSVM(0.01), "strong": F.CSVM(5)}, {"two": (X, y)}, kernel=RBF(0.5), repeats=6
    )
    errors = study.frame.pivot_table("test_error", "repeat", "formulation")
    plain = stats.ttest_rel(errors.weak, errors.strong).statistic
    expected = 2 * stats.t.sf(abs(plain) / np.sqrt(1 + 6 * 27 / 63), 5)
    assert study.paired_test("weak", "strong")["two"] == pytest.approx(expected)
    assert study.summary().test_error_se.iloc[0] == pytest.approx(stats.sem(errors.weak))


def test_an_interrupted_study_resumes(tmp_path, monkeypatch):
    calls, measure = [], runs.Run._measure

    def counted(run, data):
        calls.append(run)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return measure(run, data)

    monkeypatch.setattr(runs.Run, "_measure", counted)
    with pytest.raises(KeyboardInterrupt):
        compare(METHODS, SETS, repeats=2, cache=tmp_path)
    resumed = compare(METHODS, SETS, repeats=2, cache=tmp_path)
    assert len(calls) == 9
    pd.testing.assert_frame_equal(timeless(resumed), timeless(compare(METHODS, SETS, repeats=2)))
    for changed in (
        {"formulations": {"C-SVM": F.CSVM(3)}},
        {"datasets": {"two": (X + 1, y)}},
        {"solvers": [SMO(False)]},
    ):
        before = len(calls)
        study = compare(
            **{"formulations": METHODS, "datasets": SETS} | changed, repeats=2, cache=tmp_path
        )
        assert len(calls) - before == len(study.frame)


def test_on_dask():
    from distributed import Client

    with Client(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        protocol="tcp://",
        host="127.0.0.1",
    ) as client:
        remote = compare(METHODS, SETS, repeats=2, client=client)
    pd.testing.assert_frame_equal(timeless(remote), timeless(compare(METHODS, SETS, repeats=2)))


@pytest.fixture(scope="module")
def awkward():
    methods = {r"[ν] 50% & $x_1$ \bad{": F.CSVM(), "<b>#2^~": F.LSSVM()}
    return compare(methods, {"a_b": (X, y), "*c$": (X, y)}, repeats=3)


def test_names_stay_text(awkward, tmp_path):
    assert r"50\% \& \$x\_1\$ \textbackslash{}bad\{" in awkward.to_latex()
    assert "<b>#" not in awkward._repr_html_()
    assert "&lt;b&gt;#2" in awkward._repr_html_()
    figure = awkward.plot()
    figure.savefig(tmp_path / "figure.pdf")
    assert [ax.get_xlabel() for ax in figure.axes] == ["support vectors", "worst relative gap"] * 2


def study_of(values, solvers=("default",)):
    """A study of given figures, {data set: {model: one for each split}}. NaN is a failed run."""
    frame = pd.DataFrame(
        {
            "data": data,
            "formulation": model,
            "solver": solver,
            "repeat": repeat,
            "test_error": value + place,
            "error": "InputError: no" if np.isnan(value) else "",
        }
        for data, models in values.items()
        for model, figures in models.items()
        for place, solver in enumerate(solvers)
        for repeat, value in enumerate(figures)
    )
    frame = frame.assign(train_rows=70, test_rows=30, support=9.0, seconds=1.0, gap=0.0)
    return Study(frame.assign(objective=1.0, own=frame.test_error), 0, {}, ("own",))


def latex_rows(table):
    lines = [line for line in table.to_latex().splitlines() if line.endswith(r" \\")]
    return [line.removesuffix(r" \\").split(" & ") for line in lines]


def bold(table):
    return [["mathbf" in cell for cell in row] for row in latex_rows(table)[1:]]


@pytest.mark.parametrize("level", [0.05, 0.3])
@pytest.mark.parametrize(("measure", "best"), [("test_error", "auto"), ("own", "highest")])
def test_bold_is_the_best_and_those_that_the_test_cannot_tell_from_it(measure, best, level):
    errors = np.random.default_rng(0).normal(0.2, 0.02, (8, 5, 10)) + 0.012 * np.arange(5)[:, None]
    study = study_of(
        {f"set {n}": dict(zip("edcba", own, strict=True)) for n, own in enumerate(errors)}
    )
    expected, uncorrected = [], []
    for own in errors if best == "auto" else -errors:
        leader = own[own.mean(axis=1).argmin()]
        t = np.array([0 if (e == leader).all() else stats.ttest_rel(e, leader)[0] for e in own])
        critical = stats.t.ppf(1 - level / 2, 9)
        expected.append((t / np.sqrt(1 + 10 * 30 / 70) <= critical).tolist())
        uncorrected.append((t <= critical).tolist())
    assert expected != uncorrected
    assert 8 < np.sum(expected) < 40

    table = study.table(measure, best=best, level=level)
    assert latex_rows(table)[0] == ["data", *"edcba"]
    assert [row[1:] for row in bold(table)] == expected
    flat = np.ravel(expected).tolist()
    assert [
        bool(each) for each in re.findall(r"(<b>)?[\d.]+(?:</b>)? ± ", table._repr_html_())
    ] == flat
    for number, row in enumerate(expected):
        text = "".join(re.findall(f"^set {number}.*", repr(table), re.MULTILINE))
        assert [bool(each) for each in re.findall(r"± [\d.]+(\*)?", text)] == row
    assert max(map(len, repr(table).splitlines())) <= 80


def test_precision_is_even_unless_the_scales_differ():
    rates = {"a": {"x": [0.1, 0.3], "y": [0.5, 0.5]}, "b": {"x": [0.02, 0.06], "y": [0, 0]}}
    assert latex_rows(study_of(rates).table(best=None))[1:] == [
        ["a", r"$0.200 \pm 0.100$", r"$0.500 \pm 0.000$"],
        ["b", r"$0.040 \pm 0.020$", r"$0.000 \pm 0.000$"],
    ]
    mixed = study_of(rates | {"c": {"x": [3000, 3200]}})
    assert latex_rows(mixed.table(best=None))[3] == ["c", r"$3100 \pm 100$", "--"]
    assert latex_rows(mixed.table(best=None, decimals=1))[3][1] == r"$3100.0 \pm 100.0$"


def test_one_split_has_no_error_and_no_test():
    table = study_of({"a": {"x": [0.25], "y": [0.251], "z": [0.25]}}).table()
    assert latex_rows(table)[1] == ["a", r"$\mathbf{0.250}$", "$0.251$", r"$\mathbf{0.250}$"]
    assert "no test" in repr(table)


FAILING = {"a": {"lucky": [0.1, np.nan, 0.1], "whole": [0.2, 0.9, 0.4], "none": [np.nan] * 3}}


def test_a_model_with_a_failed_run_is_marked_and_not_ranked():
    study = study_of(FAILING)
    assert latex_rows(study.table(decimals=1))[1][1:] == [
        r"$0.1 \pm 0.0$\rlap{$^\dagger$}",
        r"$\mathbf{0.5} \pm 0.2$",
        "failed",
    ]
    assert "† Some runs failed" in repr(study)
    assert study.summary().p.notna().tolist() == [True, False, False]
    assert "failed" in repr(study_of({"a": {"none": [np.nan] * 2}}))


def test_solvers_are_rows_that_are_ranked_together():
    table = study_of({"a": {"x": [0.25, 0.5]}}, solvers=("good", "bad")).table()
    assert [row[:2] for row in latex_rows(table)] == [
        ["data", "solver"],
        ["a", "good"],
        ["", "bad"],
    ]
    assert [row[2] for row in bold(table)] == [True, False]


def test_own_measures_are_not_ranked_unasked_and_bad_settings_are_refused():
    study = study_of({"a": {"x": [0.1, 0.2], "y": [0.8, 0.9]}})
    assert not np.any(bold(study.table("own")))
    assert "own: mean" in repr(study)
    for name, value in {"measure": "objective", "best": "low", "level": 5, "decimals": -1}.items():
        with pytest.raises(InputError, match=name):
            study.table(**{name: value})


def has_booktabs():
    if not shutil.which("pdflatex"):
        return False
    return not subprocess.run(
        ["kpsewhich", "booktabs.sty"], check=False, capture_output=True
    ).returncode


@pytest.mark.skipif(not has_booktabs(), reason="pdflatex or booktabs is not installed")
def test_the_table_compiles(awkward, tmp_path):
    text = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        + f"\n{awkward.to_latex()}"
        + study_of(FAILING, solvers=("[a]", "b_c")).to_latex()
        + r"\end{document}"
    )
    (tmp_path / "paper.tex").write_text(text, encoding="utf-8")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True
    )
    assert (tmp_path / "paper.pdf").exists()
