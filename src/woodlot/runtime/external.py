"""A user's own fitted estimator, as a layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from woodlot.arrays import Floats
from woodlot.runtime.layers import Blend, Layer, apply_layers
from woodlot.runtime.program import Program
from woodlot.runtime.shapley import sampled_shapley
from woodlot.trees.attribution import Attribution


@dataclass(frozen=True, eq=False)
class External(Layer):
    """What `estimator` predicts behind `preparation`. It pickles, but is not saved or exported.

    Attributes:
        n_classes: 0 for regression. The estimator's `classes_` are positions among them.
        background: The rows that explanations start from.
    """

    estimator: Any
    preparation: tuple[Layer, ...]
    n_classes: int
    background: Floats

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        outputs = np.zeros((len(matrix), self.n_classes or 1))
        if len(matrix):
            # A copy, since some estimators write into their input.
            inputs = apply_layers(self.preparation, matrix.copy())
            if self.n_classes:
                outputs[:, self.estimator.classes_] = self.estimator.predict_proba(inputs)
            else:
                outputs[:, 0] = np.ravel(self.estimator.predict(inputs))
        return outputs

    def width_after(self, width: int) -> int:
        return self.n_classes or 1

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        return sampled_shapley(self.apply, matrix, self.background)


def external_members(program: Program | None) -> list[str]:
    """Name the members of a program's blend that are a user's own estimators."""
    blends = [] if program is None else [one for one in program.layers if isinstance(one, Blend)]
    members = [member for blend in blends for member in blend.members]
    return [member.name for member in members if isinstance(member.layers[0], External)]
