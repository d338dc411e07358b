"""From a phenotype to the targets of a least-squares model, and from its outputs back."""

import numpy as np
from scipy import optimize, special, stats

POWERS = (-1.0, 3.0)


class Classes:
    """Class indicators in; probabilities out, calibrated on held-out outputs (Platt 1999)."""

    def __init__(self, y: np.ndarray) -> None:
        self.member = np.eye(y.max() + 1)[y]
        targets = self.member[:, 1:] if self.member.shape[1] == 2 else self.member
        targets = targets - targets.mean(axis=0)
        self.targets = targets / targets.std()

    def _logits(self, outputs: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        outputs = np.pad(outputs, ((0, 0), (len(parameters) - 1 - outputs.shape[1], 0)))
        return np.asarray(parameters[0] * outputs + parameters[1:])

    def calibrate(self, rows: np.ndarray, held_out: np.ndarray) -> float:
        """Fit one positive slope, which keeps the ranking, and class offsets; return the loss."""
        member = self.member[rows]
        doubt = member.shape[1] / (member @ member.sum(axis=0) + member.shape[1])[:, None]
        truth = (1 - doubt) * member + doubt / member.shape[1]

        slope_inputs = self._logits(held_out, np.eye(1 + member.shape[1])[0])

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            """Return the cross-entropy and its gradient."""
            logs = special.log_softmax(self._logits(held_out, parameters), axis=1)
            errors = np.exp(logs) - truth
            return -(truth * logs).sum(), np.r_[(errors * slope_inputs).sum(), errors.sum(axis=0)]

        start = np.r_[1.0, np.zeros(member.shape[1])]
        bounds = [(0.1, 100.0), *[(-20.0, 20.0)] * member.shape[1]]
        result = optimize.minimize(compute_loss, start, jac=True, bounds=bounds)
        self.parameters = result.x
        return float(result.fun)

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(special.softmax(self._logits(outputs, self.parameters), axis=1))


class Measure:
    """Z-scores in and out. With `unskew`, after a Yeo-Johnson transform: the outputs are then
    medians, which have the least absolute error, and lie within the range seen in training."""

    def __init__(self, y: np.ndarray, *, unskew: bool) -> None:
        self.centre, self.spread = y.mean(), y.std() or 1.0
        self.table = None
        scores = (y - self.centre) / self.spread
        if unskew and y.std():
            power = np.clip(stats.yeojohnson_normmax(scores), *POWERS)
            grid = np.linspace(scores.min(), scores.max(), 1000)
            bent, scores = stats.yeojohnson(grid, power), stats.yeojohnson(scores, power)
            self.table = (bent - scores.mean()) / scores.std(), grid
            scores = (scores - scores.mean()) / scores.std()
        self.targets = scores[:, None]

    def calibrate(self, rows: np.ndarray, held_out: np.ndarray) -> float:
        """Nothing needs fitting; return the loss."""
        return float(((held_out - self.targets[rows]) ** 2).sum())

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        scores = outputs[:, 0] if self.table is None else np.interp(outputs[:, 0], *self.table)
        return np.asarray(scores * self.spread + self.centre)


Link = Classes | Measure


def choose(link: Link, rows: np.ndarray, candidates: np.ndarray) -> int:
    """Which of several models' held-out outputs is best. `link` is left calibrated for it."""
    best = int(np.argmin([link.calibrate(rows, held_out) for held_out in candidates]))
    link.calibrate(rows, candidates[best])
    return best
