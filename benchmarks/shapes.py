"""The parts of the benchmark on other shapes of data: linear, many classes and wide."""

import importlib.util
import warnings

import click
import measure
import numpy as np
from measure import best_time, isolated


def _linear(program, workload):
    """Seconds, and the C-SVM's objective at the w and b that are returned."""
    X, y, C = workload.X, np.where(workload.y > 0, 1.0, -1.0), workload.params["C"]
    if program == "ReHLine":
        from rehline import plq_Ridge_Classifier

        model = plq_Ridge_Classifier(loss={"name": "svm"}, C=C)
        X = X.toarray() if hasattr(X, "toarray") else X
    else:
        model = measure.estimator(program, workload)
    model.fit(X[:: 1 + len(y) // 3000], y[:: 1 + len(y) // 3000])
    seconds = best_time(lambda: model.fit(X, y))
    w = np.ravel(model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_)
    return seconds, w @ w / 2 + C * np.maximum(1 - y * (X @ w + model.intercept_), 0).sum()


def linear_part(folder, out):
    import workloads

    table = []
    for each in workloads.linear_workloads(folder):
        ours, objective = isolated(_linear, "dualgap", each)
        row = {"data": each.name, "rows": len(each.y), "fit s": ours}
        row["a tenth of the rows s"] = isolated(_linear, "dualgap", each.first(len(each.y) // 10))[
            0
        ]
        for peer in ("LinearSVC", "ReHLine"):
            # ReHLine takes dense rows only.
            fits = importlib.util.find_spec("rehline") and np.prod(each.X.shape) < 1e8
            found = isolated(_linear, peer, each, limit=30) if peer == "LinearSVC" or fits else None
            seconds, theirs = found or (np.nan, np.nan)
            row |= {f"{peer} ×": seconds / ours, f"{peer}'s excess": theirs / objective - 1}
        table.append(row)
        click.echo(f"  {row}", err=True)
    return [table]


def _fit_and_predict(program, workload):
    model, X = measure.estimator(program, workload), workload.X
    model.fit(X[:700], workload.y[:700])
    fit = best_time(lambda: model.fit(X, workload.y))
    predict = model.predict_proba if workload.params.get("probability") else model.predict
    return np.array([fit, best_time(lambda: predict(X[:2000]), 1.0)])


def _beside(peer, problems):
    table = []
    for each in problems:
        ours, theirs = (isolated(_fit_and_predict, name, each) for name in ("dualgap", peer))
        ratios = dict(zip((f"{peer} fit ×", "predict ×"), theirs / ours, strict=True))
        table.append({"problem": each.name, "fit s": ours[0], "predict s": ours[1], **ratios})
        click.echo(f"  {table[-1]}", err=True)
    return [table]


def classes_part(folder, out):
    from workloads import Workload, many

    problems = [
        Workload(f"{classes} classes{note}", "SVC", *many(6000, classes), params)
        for classes in (100, 300)
        for note, params in (("", {}), (", probabilities", {"probability": True}))
    ]
    return _beside("scikit-learn", problems)


def _small_nu(program, noise, limits):
    """Seconds, and the gap that an audit finds."""
    import sklearn.svm

    from dualgap import audit, svm

    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 5))
    y = X[:, 0] + noise * random.normal(size=4000) > 0
    model = (svm if program == "dualgap" else sklearn.svm).NuSVC(nu=0.05, **limits)
    with warnings.catch_warnings(action="ignore"):
        type(model)().fit(X[:2000], y[:2000])
        seconds = measure.best_time(lambda: model.fit(X, y))
    return seconds, audit(model, X, y).relative_gap


def small_nu_part(folder, out):
    """A ν too small for the classes' overlap: at the defaults, and asked for the peer's own gap."""
    table = []
    for noise in (0.3, 1.0):
        theirs, their_gap = isolated(_small_nu, "scikit-learn", noise, {})
        equal, equal_gap = isolated(_small_nu, "dualgap", noise, {"gap": their_gap})
        ours, our_gap = isolated(_small_nu, "dualgap", noise, {})
        table.append({
            "noise": noise, "scikit-learn s": theirs, "its gap": their_gap,
            "ours at that gap s": equal, "gap reached": equal_gap,
            "ours by default s": ours, "gap": our_gap,
        })  # fmt: skip
    return [table]


def wide_part(folder, out):
    from workloads import Workload, dense

    problems = [Workload(f"4,000 × {d}", "SVC", *dense(4000, d)) for d in (50, 200, 800)]
    return _beside("intelex" if importlib.util.find_spec("sklearnex") else "scikit-learn", problems)
