"""Spam or not: an SVM on tf-idf weights, beside naive Bayes on the word counts.

Repeated messages are dropped first, so that none is in both the training and the test rows.
scikit-learn bundles no text, so without --data the counts are simulated.
"""

from common import Experiment, dots
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from dualgap.selection import SVCCV

experiment = Experiment(
    __doc__, rows=10_000, repeats=5, files="a folder with sms_spam.xz (default: simulated messages)"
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

searching = {"C": [0.3, 1, 3, 10, 100], "scoring": "f1", "cv": 3}
models = {
    "naive Bayes": GridSearchCV(MultinomialNB(), {"alpha": [0.03, 0.1, 0.3, 1]}, scoring="f1"),
    "linear SVM": make_pipeline(TfidfTransformer(), SVCCV(kernel="linear", **searching)),
    "RBF SVM": make_pipeline(TfidfTransformer(), SVCCV(gamma=[0.1, 0.3, 1], **searching)),
}
scores = {"precision": precision_score, "recall": recall_score, "F1": f1_score}
measures = {
    name: lambda model, X, y, score=score: score(y, model.predict(X))
    for name, score in scores.items()
}
data = {"sms_spam" if found else "simulated messages": (counts[order], y[order])}
study = experiment.compare(models, data, scale=False, measures=measures)
experiment.finish(study, dots(study, *scores))
