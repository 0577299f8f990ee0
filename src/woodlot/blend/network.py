"""Small networks on piecewise linear embeddings, one for each fold, as a learner of the blend."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.penalised import mean_correction
from woodlot.blend.problem import Declined, OutOfFold, Predictor, Problem, class_link
from woodlot.blend.terms import choose_ranked_terms, term_values
from woodlot.models.descent import Adam, Backpropagation, as_dense
from woodlot.parallel import map_threads
from woodlot.runtime.dense import Array, Dense, Networks
from woodlot.runtime.layers import Clip, Layer, Scale, apply_layers, linked
from woodlot.runtime.piecewise import Curves, Piecewise

_MAX_COLUMNS = 50
_MAX_TERMS = 500
_MAX_CELLS = 50_000_000
_BATCH_ROWS = (32, 128)
_STEPS_A_CHECK = 16
_PATIENCE = 4
_STEPS_AN_AVERAGE = 4


@dataclass(frozen=True)
class NetworkSettings:
    """A network's shape and training.

    Attributes:
        n_segments: How many pieces of a number's curve are learned apart. It divides 16.
        lasso: The group lasso penalty on each input term's weights, which silences useless terms.
        focus: A column starts out as large as its importance to this power.
    """

    hidden_layers: tuple[int, ...] = (64, 64)
    n_segments: int = 8
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    lasso: float = 0.0
    focus: float = 0.3
    max_steps: int = 1_500


def try_network(problem: Problem, settings: NetworkSettings, log_link: bool = False) -> OutOfFold:
    """Train the folds' networks in step, until the pooled held-out loss stops falling."""
    rng, rows = np.random.default_rng(problem.seed), problem.rows
    order = rng.permutation(len(rows.y))
    terms = _scaled_terms(problem, order[:20_000], settings)
    used = np.sort(order[: _MAX_CELLS // len(terms.columns)])
    design = term_values(terms, rows.matrix, used, problem.budget)
    centre = design.mean(axis=0, dtype=np.float64)
    design -= centre.astype(np.float32)
    truth, start, finishing = _truth(problem, log_link)
    weights = rows.weights[used].astype(np.float32).clip(1e-6)
    examples = np.c_[design, np.ones(len(used), np.float32)], truth[used], weights
    trainers, variance = [], float(design.var(axis=0).sum())
    for (train, _), own in zip(problem.folds, rng.spawn(len(problem.folds)), strict=True):
        network = _new_network(problem, settings, design.shape[1], variance, start, own)
        trainers.append(_Trainer(network, examples, np.isin(used, train), settings, own))
    tests = [np.isin(used, test) for _, test in problem.folds]
    watched, tested = [design[test] for test in tests], np.concatenate([used[at] for at in tests])

    def advance(fold: int, n_steps: int) -> tuple[Dense, Floats]:
        dense = trainers[fold].advance(n_steps)
        return dense, apply_layers(finishing, dense.apply(watched[fold]).astype(float))

    best: tuple[Dense, ...] = ()
    least, n_steps, n_misses = np.inf, 0, 0
    while n_steps < settings.max_steps and n_misses < _PATIENCE and problem.budget.left:
        step = max(_STEPS_A_CHECK, n_steps // 6)
        outcomes = map_threads(lambda at: advance(at, step), range(len(tests)), problem.n_jobs)  # noqa: B023
        denses, predicted = zip(*outcomes, strict=True)
        n_steps, n_misses = n_steps + step, n_misses + 1
        if (loss := problem.loss(np.concatenate(predicted), tested)) < least:
            best, least, n_misses, held_out = denses, loss, 0, np.concatenate(predicted)
    if not best:
        raise Declined
    if log_link:
        shift = mean_correction(rows.y[tested], np.log(held_out[:, 0]), rows.weights[tested])
        finishing = (*finishing, Scale(float(np.exp(shift)), np.zeros(1)))
    by_fold = [(_as_layer(terms, centre, [dense]), *finishing) for dense in best]
    layers = (_as_layer(terms, centre, list(best)), *finishing)
    return problem.out_of_fold(layers, problem.by_fold(by_fold))


class _Trainer:
    """Trains one network by AdamW, and keeps a running average of its weights."""

    def __init__(
        self,
        network: Backpropagation,
        examples: tuple[Array, Array, Array],
        is_trained: NDArray[np.bool_],
        settings: NetworkSettings,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._examples, self._rng = network, examples, rng
        self._rows, self._n_steps = np.flatnonzero(is_trained), 0
        self._adam = Adam(network.parameters, settings.learning_rate)
        self._decay = 1 - settings.learning_rate * settings.weight_decay
        self._shrinkage = settings.learning_rate * settings.lasso
        self._average = network.parameters.copy()

    def advance(self, n_steps: int) -> Dense:
        """Take some steps, and return the averaged network."""
        network, size = self._network, int(np.clip(len(self._rows) // 12, *_BATCH_ROWS))
        n_epochs = n_steps * size // len(self._rows) + 1
        drawn = np.concatenate([self._rng.permutation(self._rows) for _ in range(n_epochs)])
        for batch in drawn[: n_steps * size].reshape(n_steps, size):
            self._adam.step(network.gradient(*(one.take(batch, axis=0) for one in self._examples)))
            network.parameters *= self._decay
            _shrink_rows(network.layers[0][:-1], self._shrinkage)
            self._n_steps += 1
            if self._n_steps % _STEPS_AN_AVERAGE == 0:
                # The average reaches back over about an eighth of the steps so far.
                share = min(8 * _STEPS_AN_AVERAGE / (self._n_steps + 8), 1.0)
                self._average += share * (network.parameters - self._average)
        self._adam.drop_negligible()
        return as_dense(network.split(self._average.copy()), "relu")


def _shrink_rows(weights: Array, shrinkage: float) -> None:
    """Take `shrinkage` off each row's root mean square, as far as 0: the lasso's proximal step."""
    sizes = np.sqrt(np.einsum("ij,ij->i", weights, weights) / weights.shape[1])
    weights *= (1 - shrinkage / np.maximum(sizes, shrinkage + 1e-12))[:, None]


def _scaled_terms(problem: Problem, sample: NDArray[np.intp], settings: NetworkSettings) -> Curves:
    """A network is slow to learn which columns to ignore, so those that matter start out larger."""
    columns, importances = problem.important_columns(_MAX_COLUMNS)
    matrix = problem.rows.matrix[sample][:, columns]
    terms = choose_ranked_terms(matrix, problem.n_levels[columns], settings.n_segments, _MAX_TERMS)
    scales = importances**settings.focus
    scales = (scales / np.sqrt(np.mean(scales**2)))[terms.columns, None]
    return replace(
        terms,
        columns=columns[terms.columns],
        values=terms.values * scales.repeat(np.diff(terms.starts), axis=0),
        if_missing=terms.if_missing * scales,
    )


def _truth(problem: Problem, log_link: bool) -> tuple[Array, Floats, Predictor]:
    """Return what a network is fitted to, its best constant scores, and the layers after it."""
    values, means, spread = problem.numeric_target(log_link)
    if problem.n_classes:
        shares = means.clip(1e-4, 1 - 1e-4)
        start = np.log(shares / (1 - shares) if problem.n_classes == 2 else shares)
        return values.astype(np.float32), start, linked(class_link(problem.n_classes))
    # The limits keep a wild row near the training targets.
    layers: tuple[Layer, ...] = Scale(spread, means), Clip(float(values.min()), float(values.max()))
    standardised = ((values - means) / spread).astype(np.float32)
    return standardised, np.zeros(1), linked("log" if log_link else "identity", *layers)


def _new_network(
    problem: Problem,
    settings: NetworkSettings,
    n_inputs: int,
    variance: float,
    start: Floats,
    rng: np.random.Generator,
) -> Backpropagation:
    """Draw weights that keep the signal's variance, with outputs near the constant `start`."""
    widths = [n_inputs, *settings.hidden_layers, len(start)]
    network = Backpropagation(widths, "relu", 0.0, bool(problem.n_classes))
    fan_ins = [2 * variance + 1e-6, *widths[1:-2], 10 * widths[-2]]
    for layer, fan_in in zip(network.layers, fan_ins, strict=True):
        layer[:-1] = rng.normal(0, fan_in**-0.5, layer[:-1].shape)
    network.layers[-1][-1] = start
    return network


def _as_layer(terms: Curves, centre: Floats, networks: list[Dense]) -> Networks:
    """Fold each network's first layer into the terms, which leaves one curve for each column."""
    embeddings, heads = [], []
    for dense in networks:
        weights, biases = (
            [one.astype(float) for one in part] for part in (dense.weights, dense.biases)
        )
        embeddings.append(Piecewise(terms.combined(weights[0], centre), biases[0]))
        heads.append(Dense(weights[1:], biases[1:], dense.activation))
    return Networks(tuple(embeddings), tuple(heads))
