"""Records what a release offers: pickles with their predictions, and its public signatures.

Run it with the release installed: `python tests/stored/record_release.py NAME`.
"""

import enum
import gzip
import importlib
import inspect
import json
import pickle
import sys
from pathlib import Path

import numpy as np

MODULES = (
    "errors formulations problems kernels strings solvers svm selection analysis extensions plot "
    "datasets"
)


def public_objects():
    for name in ["dualgap", *(f"dualgap.{each}" for each in MODULES.split())]:
        module = importlib.import_module(name)
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == name]
        for member in getattr(module, "__all__", [k for k in own if k[0] != "_"]):
            value = getattr(module, member)
            yield f"{name}:{member}", value
            for kind in value.__mro__ if isinstance(value, type) else ():
                if kind.__module__.startswith("dualgap"):
                    for key in vars(kind):
                        if key[0] != "_" and not key.startswith("set_"):
                            yield f"{name}:{member}.{key}", getattr(value, key)


def parameters(value):
    """[name, kind, default] for each parameter. The default is None if there is none."""
    if isinstance(value, enum.EnumType):  # its signature is Python's, and changes with Python
        return None
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def flags():
    from dualgap.cli import main

    return {
        name: sorted(flag for each in command.params for flag in each.opts)
        for name, command in main.commands.items()
    }


def data():
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 3))
    target = np.sin(X[:, 0]) + X[:, 1] / 2 + random.normal(size=40) / 5
    return X, target, target > 0, np.digitize(target, [-0.4, 0.4])


def behaviour(value, X, target, two):
    """Numbers that show that an object still works."""
    import dualgap

    if isinstance(value, dualgap.formulations.Formulation):
        y = target if value.task == "regression" else two
        given = {"sensitive": X[:, 2], "privileged": X[:, 2:], "query": np.arange(len(X)) % 4}
        given = {k: v for k, v in given.items() if k in inspect.signature(value.primal).parameters}
        options = {"kernel": dualgap.kernels.RBF(0.5), "given": given}
        return dualgap.solve(value, X, y, **options).certificate.primal
    if isinstance(value, dualgap.kernels.Kernel):
        return value(["acgt", "aggt"] if "strings" in type(value).__module__ else X[:3])
    if isinstance(value, dualgap.Report):
        return value.to_frame().objective.to_numpy()
    for name in ("predict_proba", "decision_function", "predict", "transform", "pdf"):
        if hasattr(value, name):
            return getattr(value, name)(X)
    for name in ("objective", "weights", "error", "relative_gap"):
        if hasattr(value, name):
            return getattr(value, name)
    return dualgap.solve(dualgap.formulations.LSSVR(), X, target, solver=value).certificate.primal


def samples():
    import dualgap
    from dualgap import extensions, formulations, kernels, selection, solvers, strings, svm

    X, target, two, three = data()
    rbf, grid = kernels.RBF(0.5), {"C": [1, 4], "gamma": [0.5]}
    yield from (svm.SVC(probability=True).fit(X, three), svm.SVC(rank=10).fit(X, two))
    yield from (each().fit(X, three) for each in (svm.NuSVC, svm.LSSVC, svm.FormulationClassifier))
    yield svm.SVC(multiclass="ecoc", kernel="linear").fit(X, three)
    for each in (svm.SVR, svm.NuSVR, svm.LSSVR, svm.LPSVR, svm.FormulationRegressor):
        yield each().fit(X, target)
    yield from (svm.OneClassSVM().fit(X), svm.RangeScaler().fit(X))
    yield from (each(**grid).fit(X, three) for each in (selection.SVCCV, selection.LSSVCCV))
    yield from (each(**grid).fit(X, target) for each in (selection.SVRCV, selection.LSSVRCV))
    yield selection.FormulationCV(formulations.NuSVM(), {"nu": [0.3]}, gamma=0.5).fit(X, two)
    for name in formulations.__all__:
        kind = getattr(formulations, name)
        if isinstance(kind, type) and "Formulation" not in name:
            yield kind()
    yield from (kernels.Linear(), kernels.Polynomial(), kernels.Laplacian(), kernels.Sigmoid())
    yield from (2 * rbf + kernels.ARD((1, 2, 3)) * rbf, kernels.Precomputed())
    yield from (strings.Spectrum(), strings.WeightedDegree())
    yield from (solvers.SMO(), solvers.CG(), solvers.Direct(), solvers.Cvxpy(), solvers.LowRank())
    yield from (solvers.Chunking(), solvers.TextbookSMO())
    for each in (formulations.CSVM(), formulations.SVDD(), formulations.OneNormSVM()):
        yield (solution := dualgap.solve(each, X, two, kernel=rbf))
    yield solution.certificate
    yield dualgap.solve(formulations.Logistic(), X, two, kernel=rbf)
    yield dualgap.solve(formulations.FairSVM(), X, two, kernel=rbf, given={"sensitive": X[:, 2]})
    for each in (formulations.CrammerSinger(), formulations.Ordinal()):
        yield svm.FormulationClassifier(each).fit(X, three)
    yield dualgap.cross_check(formulations.CSVM(), X, two, routes=["smo", "clarabel"])
    yield selection.path(formulations.CSVM(), X, two, C=[1, 2])
    yield selection.learn_kernel(formulations.CSVM(), X, two, kernels=[rbf, kernels.RBF(2)])
    yield selection.leave_one_out(formulations.LSSVR(), X, target)
    yield from (extensions.lp_boost(X, two), extensions.estimate_density(X, 1.0))


if __name__ == "__main__":
    stem = Path(__file__).with_name(sys.argv[1])
    pairs = [
        (pickle.dumps(each), np.asarray(behaviour(each, *data()[:3])).tolist())
        for each in samples()
    ]
    stem.with_suffix(".pickles.gz").write_bytes(gzip.compress(pickle.dumps(pairs), mtime=0))
    surface = {name: parameters(value) for name, value in public_objects()} | {"flags": flags()}
    lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(surface.items()))
    stem.with_suffix(".json").write_text(f"{{\n{lines}\n}}\n")
