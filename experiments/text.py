"""Spam or not: an SVM on tf-idf weights, beside naive Bayes on the word counts.

Repeated messages are dropped first, so that none is in both the training and the test rows.
scikit-learn bundles no text, so without --data the counts are simulated.
"""

import numpy as np
from common import Experiment, panels
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import precision_recall_curve, precision_recall_fscore_support
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from dualgap.selection import SVCCV

experiment = Experiment(
    __doc__, rows=10_000, files="a folder with sms_spam.xz (default: simulated messages)"
)
random = experiment.random
if found := experiment.named("sms_spam"):
    counts, y = found[0], found[1] == found[1].max()
else:
    y = random.random(2000) < 0.15
    counts = sparse.csr_array(
        random.poisson(random.gamma(0.5, 0.02, (2, 1000))[y.astype(int)]).astype(float)
    )
first = {(counts[[i]].indices.tobytes(), counts[[i]].data.tobytes()): i for i in range(len(y))}
order = random.permutation(sorted(first.values()))[: experiment.options.rows]
train, test = np.split(order, [2 * len(order) // 3])

searching = {"C": [0.3, 1, 3, 10, 100], "scoring": "f1", "verbose": True}
models = {
    "naive Bayes": GridSearchCV(MultinomialNB(), {"alpha": [0.03, 0.1, 0.3, 1]}, scoring="f1"),
    "linear SVM": make_pipeline(TfidfTransformer(), SVCCV(kernel="linear", **searching)),
    "RBF SVM": make_pipeline(TfidfTransformer(), SVCCV(gamma=[0.1, 0.3, 1], **searching)),
}
rows, (figure, (ax,)) = [], panels(1)
for (name, model), style in zip(models.items(), (":", "--", "-"), strict=True):
    predicted = model.fit(counts[train], y[train]).predict(counts[test])
    measures = precision_recall_fscore_support(y[test], predicted, average="binary")[:3]
    rows.append(
        {"model": name}
        | dict(zip(("precision", "recall", "F1"), np.round(measures, 4), strict=True))
    )
    bayes = name == "naive Bayes"
    scores = (
        np.diff(model.predict_log_proba(counts[test]))[:, 0]
        if bayes
        else model.decision_function(counts[test])
    )
    precision, recall, _ = precision_recall_curve(y[test], scores)
    ax.plot(recall, precision, style, label=name)
ax.set(
    xlabel="recall",
    ylabel="precision",
    xlim=(0.6, 1),
    title="sms_spam" if found else "simulated messages",
)
ax.legend()
experiment.finish(rows, figure)
