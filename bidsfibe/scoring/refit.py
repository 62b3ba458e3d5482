"""Score by refitting: right for any estimator, and the oracle for every fast scorer."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn import config_context

from bidsfibe.arrays import Floats, Ints
from bidsfibe.models.catalogue import Model
from bidsfibe.parallel.checkpoints import remember
from bidsfibe.scoring.kernels.estimators import held_out_outputs
from bidsfibe.scoring.kernels.problem import Problem
from bidsfibe.scoring.scorer import FoldScorer

CHUNK_SECONDS = 3.0
"""How much work a killed run may lose."""

Candidate = tuple[Model, Sequence[int]]


class RefitScorer(FoldScorer):
    def __init__(self, problem: Problem, model: Model, n_jobs: int | None = 1) -> None:
        super().__init__(problem, model)
        self.n_jobs = n_jobs
        self._unfitted: dict[int, Any] = {}

    def with_model(self, model: Model) -> "RefitScorer":
        return self if model is self.model else RefitScorer(self.problem, model, self.n_jobs)

    def outputs(self, fold: int, columns: Ints) -> Floats:
        problem = self.problem
        if len(columns) not in self._unfitted:
            self._unfitted[len(columns)] = self.model.build(problem.seed, len(columns))
        estimator = deepcopy(self._unfitted[len(columns)])
        with config_context(skip_parameter_validation=self.model.estimator is None):
            return held_out_outputs(problem, estimator, problem.folds[fold], columns)

    def additions(self, subset: Sequence[int], candidates: Ints) -> Floats:
        return self._losses([(self.model, [*subset, feature]) for feature in candidates])

    def removals(self, subset: Sequence[int], candidates: Ints) -> Floats:
        return self._losses(
            [(self.model, [kept for kept in subset if kept != feature]) for feature in candidates]
        )

    def variant_losses(self, variants: list[Model], subset: Sequence[int]) -> Floats:
        return self._losses([(variant, subset) for variant in variants])

    def _losses(self, candidates: list[Candidate]) -> Floats:
        losses: list[float] = []
        with Parallel(self.n_jobs) as parallel:
            # A remembered chunk is as long as it was, however fast this machine is now.
            while len(losses) < len(candidates):
                losses += remember(partial(self._chunk, parallel, candidates[len(losses) :]))
        return np.array(losses)

    def _chunk(
        self, parallel: Callable[..., list[float]], candidates: list[Candidate]
    ) -> list[float]:
        """Score the first few seconds' worth of the candidates."""
        workers = effective_n_jobs(self.n_jobs)
        size = 1 if workers == 1 else 8 * workers
        deadline = time.monotonic() + CHUNK_SECONDS
        losses: list[float] = []
        while True:
            batch = candidates[len(losses) : len(losses) + size]
            losses += parallel(delayed(self._candidate_loss)(*candidate) for candidate in batch)
            if len(losses) == len(candidates) or time.monotonic() >= deadline:
                return losses

    def _candidate_loss(self, model: Model, subset: Sequence[int]) -> float:
        return self.with_model(model).loss(subset)
