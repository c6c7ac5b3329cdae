"""Bayesian optimisation on the ranks of all trials, however far each has trained."""

import math

import numpy as np
from optuna import Study
from optuna.trial import TrialState
from scipy.stats import rankdata
from threadpoolctl import ThreadpoolController

from drsweep.metrics import signed
from drsweep.search.optuna_study import latest_score
from drsweep.search.samplers.components import Draw
from drsweep.search.samplers.cube import Array, SobolSampler
from drsweep.search.samplers.gaussian_process import GaussianProcess

_STARTUP_TRIALS, _CANDIDATES = 12, 200
_BLAS = ThreadpoolController().select(user_api="blas")


class RankGPSampler(SobolSampler):
    """Starts with a Sobol sequence, and then takes the candidate with the best upper confidence bound.

    A trial counts with the best score that it has reached. Ranks make that free of the metric's scale, and
    their fourth power leaves the model to tell good trials apart, not bad ones.
    """

    def __init__(self, draw: Draw) -> None:
        super().__init__(draw)
        self._random = np.random.default_rng(draw.seed())
        self._pending, self._scored, merits = [], [], []
        for trial in draw.history:
            score = latest_score(trial)
            if trial.state == TrialState.RUNNING and math.isnan(score):
                self._pending.append(trial.params)
            elif trial.state != TrialState.FAIL:
                self._scored.append(trial.params)
                merits.append(-math.inf if math.isnan(score) else signed(draw.objectives[0], score))
        self._merits = np.array(merits)

    def _point(self, study: Study, attempt: int) -> Array:
        if len(self._merits) < _STARTUP_TRIALS or self._merits.min() == self._merits.max():
            return super()._point(study, attempt)
        cube, targets = self._cube, (rankdata(self._merits) / len(self._merits)) ** 4
        points = cube.points(self._scored)
        # Climbing from the best candidate measured worse: it crowds the space's edges and the best trials.
        candidates = cube.as_drawn(self._random.random((_CANDIDATES, cube.dimensions)))
        refused = [trial.params for trial in study.get_trials(deepcopy=False)[:attempt]]
        pending = cube.points(self._pending + refused)
        (known, owners), (new, _) = cube.features(points), cube.features(candidates)
        with _BLAS.limit(limits=1):  # matrices this small are slower on several threads
            model = GaussianProcess(known, owners, (targets - targets.mean()) / targets.std())
            mean, deviation = model.predict(new, cube.features(pending)[0])
        tried = {row.tobytes() for row in np.vstack([points, pending])}
        is_tried = [row.tobytes() in tried for row in candidates]
        return np.asarray(candidates[np.where(is_tried, -np.inf, mean + deviation).argmax()])
