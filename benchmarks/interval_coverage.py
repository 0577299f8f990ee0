"""How often the 95% interval holds the fitted model's score on new rows.

    python benchmarks/interval_coverage.py

Each simulation draws a table, and scores a cheap model with `cross_validate`: by 5 folds, or on one
holdout that is as long as the table. The truth is the score, on 50,000 new rows, of the model that
a user would keep: the one fitted on the whole table. A class is rare at random, so "12 positives"
is the expected number.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import woodlot as wl
from woodlot.evaluation import cross_validate
from woodlot.evaluation.metrics import Scored, metrics_for

N_ROWS = 1_000
N_NEW_ROWS = 50_000


class Discriminant(ClassifierMixin, BaseEstimator):
    """Linear discriminant analysis for columns of unit variance."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        low, high = X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)
        self.coef_ = high - low
        self.intercept_ = np.log(y.mean() / (1 - y.mean())) - self.coef_ @ (high + low) / 2
        return self

    def predict_proba(self, X):
        return expit(np.outer(X @ self.coef_ + self.intercept_, [-1, 1]))

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


class LeastSquares(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]
        return self

    def predict(self, X):
        return self.coef_[0] + X @ self.coef_[1:]


def rare_class(n_positives, rng, n_rows, separation=2.0, group_size=1):
    """Rows of a group share their class and most of their values."""
    n_groups, share = n_rows // group_size, n_positives / N_ROWS
    y = np.zeros(n_groups, dtype=int)
    while y.sum() < 5:
        y = (rng.random(n_groups) < share).astype(int)
    X = rng.normal(size=(n_groups, 3)) + np.outer(y, [separation, 0, 0])
    X, y = X.repeat(group_size, axis=0), y.repeat(group_size)
    return X + 0.2 * rng.normal(size=X.shape), y


def lognormal_errors(sigma, rng, n_rows):
    X = rng.random((n_rows, 3))
    return X, 10 * X[:, 0] + rng.lognormal(0, sigma, n_rows)


def normal_errors(rng, n_rows):
    X = rng.random((n_rows, 3))
    return X, 10 + 10 * X[:, 0] + rng.normal(size=n_rows)


def coverage(
    draw, holdout, n_simulations, forest=False, n_rows=N_ROWS, group_size=1, n_new_rows=N_NEW_ROWS
):
    """Return, for each metric, the share of simulations whose interval holds the truth."""
    rng = np.random.default_rng(0)
    covered = Counter()
    for seed in range(n_simulations):
        X, y = draw(rng, n_rows)
        is_classes = y.dtype.kind == "i"
        model = Discriminant() if is_classes else LeastSquares()
        if forest:
            kind = wl.ForestClassifier if is_classes else wl.ForestRegressor
            model = kind(50, min_samples_leaf=5, n_jobs=1, random_state=seed)
        model.fit(X, y)
        metrics = metrics_for("binary" if is_classes else "regression")
        folds = 5
        if holdout:
            X, y = map(np.concatenate, zip((X, y), draw(rng, n_rows), strict=True))
            folds = [np.split(np.arange(2 * n_rows), 2)]
        scores = cross_validate(
            model,
            X,
            y,
            folds=folds,
            groups=np.arange(len(y)) // group_size if group_size > 1 else None,
            metrics=[metric.name for metric in metrics],
            n_jobs=1,
            random_state=seed,
        ).scores
        X, y = draw(rng, n_new_rows)
        new = Scored(y, model.predict(X), model.predict_proba(X) if is_classes else None)
        for metric in metrics:
            score = scores[metric.name]
            covered[metric.name] += score.low <= metric.score(new) <= score.high
    return {name: count / n_simulations for name, count in covered.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--simulations", type=int, default=400)
    parser.add_argument("--separation", type=float, default=2.0, help="of the classes, in sd")
    parser.add_argument("--forest", action="store_true", help="in place of the linear models")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    args = parser.parse_args()
    classes = partial(rare_class, separation=args.separation)
    cases = {
        **{f"{n} positives": (partial(classes, n), {}) for n in (12, 50, 200)},
        "100 groups of 10": (partial(classes, 200, group_size=10), {"group_size": 10}),
        "normal errors": (normal_errors, {}),
        **{f"lognormal errors, sigma {s}": (partial(lognormal_errors, s), {}) for s in (1, 1.5)},
    }
    for name, (draw, options) in cases.items():
        for holdout in (False, True) if args.only in name else ():
            shares = coverage(draw, holdout, args.simulations, args.forest, **options)
            cells = ", ".join(f"{metric} {share:.1%}" for metric, share in shares.items())
            print(f"{name}, {'holdout' if holdout else '5 folds'}: {cells}", flush=True)


if __name__ == "__main__":
    main()
