"""The problems that are timed. Without a data folder, scikit-learn's digits stand in."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer

from dualgap.files.data import read_data
from dualgap.svm import RangeScaler


@dataclass(frozen=True)
class Workload:
    name: str
    estimator: str
    X: object
    y: object
    params: dict = field(default_factory=dict)
    weights: object = None

    def first(self, rows):
        """A seeded sample."""
        chosen = np.sort(np.random.default_rng(0).permutation(len(self.y))[:rows])
        return replace(self, X=self.X[chosen], y=self.y[chosen])

    def but(self, name, estimator=None, **params):
        return replace(self, name=name, estimator=estimator or self.estimator, params=params)


def read(folder, name, scaled=False):
    samples = read_data(folder / f"{name}.xz")
    X = sparse.csr_matrix(samples.X)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # as LIBSVM needs
    return RangeScaler().fit_transform(X.toarray()) if scaled else X, samples.y


def digits():
    X, y = load_digits(return_X_y=True)
    return Workload("digits", "SVC", X / 16, y, {"C": 10, "gamma": 0.1})


def board(rows, seed=0):
    """Points uniform on [0, 4]², labelled as a 4 × 4 checkerboard, with 15% of the labels flipped."""
    random = np.random.default_rng(seed)
    X = random.uniform(0, 4, (rows, 2))
    return X, (np.floor(X).sum(axis=1) % 2 * 2 - 1) * np.where(random.random(rows) < 0.15, -1, 1)


def _simulated_labels(X, noise, random):
    signal = X @ random.normal(size=X.shape[1])
    return np.sign(
        signal - np.median(signal) + noise * signal.std() * random.normal(size=len(signal))
    )


def text(rows=100_000, words=60, vocabulary=50_000):
    """tf-idf of documents whose words are drawn with probability ∝ 1/(rank + 10)."""
    random, chance = np.random.default_rng(0), 1 / (np.arange(vocabulary) + 10)
    drawn = random.choice(vocabulary, rows * words, p=chance / chance.sum()).astype(np.int32)
    owners = np.repeat(np.arange(rows, dtype=np.int32), words)
    counts = sparse.csr_matrix((np.ones(len(drawn)), (owners, drawn)), (rows, vocabulary))
    X = TfidfTransformer().fit_transform(counts)
    return X, _simulated_labels(X, 0.3, random)


def dense(rows=200_000, features=100):
    random = np.random.default_rng(0)
    X = random.normal(scale=features**-0.5, size=(rows, features))
    return X, _simulated_labels(X, 0.5, random)


def many(rows, classes):
    """Each row is its class's standard normal centre in 20 features, plus standard normal noise."""
    random, y = np.random.default_rng(0), np.arange(rows) % classes
    return random.normal(size=(classes, 20))[y] + random.normal(size=(rows, 20)), y


def linear_workloads(folder):
    sets = {name: read(folder, name) for name in (("a9a", "w8a") if folder else ())}
    sets |= {"text": text(), "dense": dense()}
    return [
        Workload(name, "SVC", *data, {"C": 1, "kernel": "linear"}) for name, data in sets.items()
    ]


def main_workloads(folder):
    if folder is None:
        return [replace(digits(), name="digits-parity", y=digits().y % 2), digits()]
    usps, digit = read(folder, "usps")
    letter, letters = read(folder, "letter", scaled=True)
    shuttle, state = read(folder, "shuttle", scaled=True)
    houses, price = read(folder, "cadata")
    houses, price = ((v - v.mean(axis=0)) / v.std(axis=0) for v in (houses.toarray(), price))
    return [
        Workload("a9a", "SVC", *read(folder, "a9a"), {"C": 1, "gamma": 1 / 123}),
        Workload("w8a", "SVC", *read(folder, "w8a"), {"C": 5, "gamma": 0.05}),
        Workload("usps-parity", "SVC", usps.toarray(), digit % 2, {"C": 10, "gamma": 1 / 128}),
        Workload("letter-halves", "SVC", letter, 1.0 * (letters <= 13), {"C": 16, "gamma": 4}),
        Workload("skin", "SVC", *read(folder, "skin_nonskin", scaled=True), {"C": 1, "gamma": 1}),
        Workload("shuttle-1", "SVC", shuttle, 1.0 * (state == 1), {"C": 2048, "gamma": 8}),
        Workload("cadata", "SVR", houses, price, {"C": 10, "gamma": 0.5, "epsilon": 0.1}),
        Workload("letter", "SVC", letter, letters, {"C": 16, "gamma": 4}),
    ]


def other_paths(folder):
    """One problem for each formulation and kernel beyond the RBF C-SVM."""
    main = main_workloads(folder)
    adult, halves, houses = (
        (main[0],) * 3
        if folder is None
        else (main[0].first(12_000), main[3], main[6].first(10_000))
    )
    weights = np.random.default_rng(0).uniform(0.2, 3, len(halves.y))
    paths = [
        halves.but("nu-SVM", "NuSVC", nu=0.2, gamma=4),
        houses.but("nu-SVR", "NuSVR", nu=0.5, C=1, gamma=0.5),
        halves.but("one-class", "OneClassSVM", nu=0.3, gamma=1),
        replace(halves, name="weights", weights=weights),
        halves.but("polynomial", kernel="poly", gamma=0.5, coef0=1, C=1),
        halves.first(10_000).but("Laplacian", kernel="laplacian", gamma=0.5, C=16),
        adult.but("linear", kernel="linear", C=1),
    ]
    if folder is not None:
        paths.append(
            Workload("sparse text", "SVC", *read(folder, "sms_spam"), {"C": 10, "gamma": 0.1})
        )
    return paths


def small_problems(folder):
    if folder is None:
        sets = [digits().but("digits")]
    else:
        kinds = {"svmguide1": "SVC", "dna": "SVC", "letter": "SVC", "abalone": "SVR"}
        sets = [
            Workload(name, kind, *read(folder, name, scaled=True)) for name, kind in kinds.items()
        ]
        sets.append(sets[0].but("svmguide1, nu", "NuSVC", nu=0.3))
        sets.append(sets[1].but("dna, nu", "NuSVC", nu=0.3))
        sets.append(sets[2].but("letter, nu", "NuSVC", nu=0.1))
        sets.append(sets[3].but("abalone, nu", "NuSVR"))
        sets.append(sets[0].but("svmguide1, one class", "OneClassSVM"))
    return [each.first(rows) for each in sets for rows in (100, 300, 1000)]
