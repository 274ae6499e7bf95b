"""An independent solver for small problems, in extended precision.

It shares no code or method with the product: every corner and bound is rounded, by less and
less, and each rounded problem is solved by damped Newton steps from a Householder factorization.
"""

import numpy as np
from scipy.optimize import linprog

WIDE = np.longdouble
_SHAPE_KEYS = {
    "tweedie": "power",
    "negative_binomial": "dispersion",
    "huber": "delta",
    "quantile": "quantile",
}


class Reference:
    """One fit's objective, from the formulas in the manual. Parameters are (1 + features,
    outputs) in the input's own units, flattened."""

    def __init__(self, prepared, model, fold, strength, aliased=()):
        rows, design, self.loss = prepared.trains(fold), prepared.design, model.loss
        self.shape = WIDE(getattr(model, _SHAPE_KEYS.get(self.loss, "l1_ratio")))
        self.x = np.c_[np.ones(rows.sum()), prepared.matrix(fold)[rows]].astype(WIDE)
        self.y, self.offset = prepared.y[rows], prepared.offset[rows, None].astype(WIDE)
        self.w = prepared.weight[rows].astype(WIDE) / prepared.weight[rows].astype(WIDE).sum()
        self.outputs = int(self.y.max()) + 1 if self.loss == "multinomial" else 1
        inputs = [design.inputs[source] for source in design.source]
        factors = np.array([0, *(model.penalty_factors.get(name, 1.0) for name in inputs)])
        factors = factors * strength * (model.penalty != "none")
        self.unit = np.append(1, prepared.scaling.multiplier[:, fold]).astype(WIDE)

        l1 = {"ridge": 0, "elastic_net": model.l1_ratio}.get(model.penalty, 1)
        residual = self.y - self.offset[:, 0]
        spread = np.sqrt(self.w @ (residual - self.w @ residual) ** 2)
        in_units = (model.penalty, self.loss) == ("elastic_net", "squared")
        self.ridge = self._flat((1 - l1) * factors / self.unit**2 / (spread if in_units else 1))
        group = np.arange(len(self.ridge))
        if model.penalty == "group_lasso":
            by_feature = np.append(0, 1 + design.group)
            factors, group = (
                factors * np.sqrt(np.bincount(by_feature))[by_feature],
                self._flat(by_feature),
            )
        self.same_group = group[:, None] == group
        self.norm_scale = self._flat(l1 * factors / self.unit)

        bounds = [(None, None), *(model.bounds.get(name, (None, None)) for name in inputs)]
        low, high = np.array(bounds, float).T
        self.low = self._flat(np.nan_to_num(low, nan=-np.inf, neginf=-np.inf)).astype(WIDE)
        self.high = self._flat(np.nan_to_num(high, nan=np.inf, posinf=np.inf)).astype(WIDE)
        varies = np.ptp(self.x, axis=0) > 0 if model.intercept else self.x.any(axis=0)
        varies[0], varies[1:][list(aliased)] = model.intercept, False
        self.moves = self._flat(varies)

    def parameters(self, weights, intercept):
        return np.vstack([np.asarray(intercept, WIDE), weights]).ravel()

    def size(self, total):
        """What distances are relative to."""
        y, floor, null = self.y.astype(WIDE), 0, 1
        if self.loss in ("poisson", "gamma", "tweedie", "negative_binomial"):
            perfect = np.log(np.maximum(y, 1e-200))[:, None]
            floor, null = self.w @ self._loss(perfect, 0)[0], min(self.w @ y, 1)
        return max(np.clip(abs(total), (total - floor) / 100, total - floor), 1e-9 * null)

    def objective(self, beta, width=0):
        norms = np.sqrt(self.same_group @ (self.norm_scale * beta) ** 2 + width**2) - width
        penalty = (norms / self.same_group.sum(axis=1)).sum() + self.ridge @ beta**2 / 2
        return self.w @ self._loss(self._margins(beta), width)[0] + penalty

    def least(self, rival):
        """The lower of two descents: from the rival's answer, and from zero."""
        return min(self._descend(rival, 1e-5), self._descend(0 * rival, 1e-1))

    def _descend(self, beta, width):
        beta = np.clip(beta, self.low, self.high)
        best, scale = self.objective(beta), min(self.size(self.objective(beta)), 1)
        with np.errstate(all="ignore"):
            while width > 1e-12:
                for _ in range(40):
                    beta, gain = self._step(beta, WIDE(width * scale))
                    best = min(best, self.objective(beta) + self._rounding(beta))
                    if gain <= 1e-3 * width * scale:
                        break
                width /= 30
        return best

    def _rounding(self, beta):
        """So that cancelling terms cannot pass for a gain."""
        terms = np.abs(self.x) @ np.abs(beta.reshape(-1, self.outputs))
        derivatives = np.abs(self._loss(self._margins(beta), 0)[1])
        return 4 * np.finfo(WIDE).eps * (self.w @ (terms * derivatives)).sum()

    def _step(self, beta, width):
        _, derivative, root = self._loss(self._margins(beta), width)
        scaled = self.norm_scale * beta
        norms = np.sqrt(self.same_group @ scaled**2 + width**2)
        gradient = (self.x.T @ (self.w[:, None] * derivative)).ravel()
        gradient += self.norm_scale * scaled / norms + self.ridge * beta
        pressed = ((beta <= self.low) & (gradient > 0)) | ((beta >= self.high) & (gradient < 0))
        free = self.moves & ~pressed
        data = np.einsum("i,ij,ikl->ikjl", np.sqrt(self.w), self.x, root).reshape(-1, len(beta))
        # I - uu' / (1 + sqrt(1 - u'u)) is the square root of I - uu'.
        unit = scaled / norms
        across = np.eye(len(beta)) - self.same_group * np.outer(unit / (1 + width / norms), unit)
        rows = [data, across * self.norm_scale / np.sqrt(norms), np.diag(np.sqrt(self.ridge))]
        direction = np.zeros_like(beta)
        direction[free] = -_solve_normal(np.vstack(rows)[:, free], gradient[free])
        start = self.objective(beta, width)
        for length in 0.25 ** np.arange(24):
            trial = np.clip(beta + length * direction, self.low, self.high)
            if (gain := start - self.objective(trial, width)) > 0:
                return trial, gain
        return beta, 0

    def _margins(self, beta):
        return self.x @ beta.reshape(-1, self.outputs) + self.offset

    def _loss(self, z, width):
        """Values, derivatives, and roots (rows, outputs, outputs) of the second derivatives."""
        if self.loss == "multinomial":
            z = z - z.max(axis=1, keepdims=True)
            total, same = np.exp(z).sum(axis=1), np.eye(self.outputs)
            p = np.exp(z) / total[:, None]
            root = np.sqrt(p)[:, :, None] * (same - p[:, None])
            others = np.sort(np.exp(z), axis=1)[:, :-1].sum(axis=1)
            return np.log1p(others) - z[np.arange(len(z)), self.y], p - same[self.y], root
        value, first, second = _ONE_OUTPUT[self.loss](
            self.y.astype(WIDE), z[:, 0], width, self.shape
        )
        return value, first[:, None], np.sqrt(second + 0 * value)[:, None, None]

    def _flat(self, by_feature):
        return np.repeat(by_feature, self.outputs)


def _ramp(t, width):
    """max(t, 0), rounded, with its two derivatives."""
    root = np.sqrt(t**2 + width**2) + WIDE(1e-300)
    value = np.where(t > 0, (root + t) / 2, width**2 / (2 * (root + abs(t))))
    return value, value / root, width**2 / (2 * root**3)


def _logistic(y, z, width, shape):
    sign = 2 * y - 1
    miss, hit = (np.exp(-np.logaddexp(0, side * sign * z)) for side in (1, -1))
    return np.logaddexp(0, -sign * z), -sign * miss, miss * hit


def _hinge(y, z, width, shape):
    value, first, second = _ramp(1 - (2 * y - 1) * z, width)
    return value, (1 - 2 * y) * first, second


def _squared_hinge(y, z, width, shape):
    value, first, second = _hinge(y, z, width, shape)
    return value**2, 2 * value * first, 2 * (first**2 + value * second)


def _tweedie(y, z, width, power):
    up, down = np.exp((2 - power) * z), y * np.exp((1 - power) * z * (y > 0))
    return up / (2 - power) + down / (power - 1), up - down, (2 - power) * up + (power - 1) * down


def _negative_binomial(y, z, width, a):
    value, first, second = _logistic(0, z + np.log(a), width, a)
    return (y + 1 / a) * value - y * z, (y + 1 / a) * first - y, (y + 1 / a) * second


def _huber(y, z, width, delta):
    pull = np.clip(z - y, -delta, delta)
    return pull * (z - y - pull / 2), pull, np.where(pull == z - y, 1, width / (1 + abs(z - y)))


def _quantile(y, z, width, q):
    value, first, second = _ramp(z - y, width)
    return value - q * (z - y), first - q, second


_ONE_OUTPUT = {
    "tweedie": _tweedie,
    "negative_binomial": _negative_binomial,
    "huber": _huber,
    "quantile": _quantile,
    "squared": lambda y, z, width, shape: ((z - y) ** 2 / 2, z - y, 1),
    "logistic": _logistic,
    "hinge": _hinge,
    "squared_hinge": _squared_hinge,
    "poisson": lambda y, z, width, shape: (np.exp(z) - y * z, np.exp(z) - y, np.exp(z)),
    "gamma": lambda y, z, width, shape: (y * np.exp(-z) + z, 1 - y * np.exp(-z), y * np.exp(-z)),
}


def _solve_normal(rows, right):
    """(rows' rows)^-1 right. NumPy's own solvers take no extended precision."""
    size, scale = len(right), np.sqrt((rows**2).sum(axis=0)) + WIDE(1e-300)
    r = np.vstack([rows / scale, 1e-13 * np.eye(size)])
    for j in range(size):
        mirror = r[j:, j].copy()
        mirror[0] += np.copysign(np.sqrt(mirror @ mirror), mirror[0])
        r[j:, j:] -= np.outer(mirror, 2 * (mirror @ r[j:, j:]) / (mirror @ mirror))
    solved = right / scale
    for j in range(size):
        solved[j] = (solved[j] - r[:j, j] @ solved[:j]) / r[j, j]
    for j in reversed(range(size)):
        solved[j] = (solved[j] - r[j, j + 1 : size] @ solved[j + 1 :]) / r[j, j]
    return solved / scale


def has_no_optimum(reference):
    """By a linear program: can unpenalized parameters lower a row's loss for ever, raising none?"""
    free = reference.moves & (reference.ridge == 0) & (reference.norm_scale == 0)
    outputs, y = reference.outputs, reference.y
    if reference.loss == "multinomial":
        wins = np.eye(outputs)[y][:, None] - np.eye(outputs)
        gains = np.einsum("ij,ikl->ikjl", reference.x, wins).reshape(-1, len(free))
    elif reference.loss == "logistic":
        gains = reference.x * (2 * y - 1)[:, None]
    else:
        gains = np.vstack([-reference.x, reference.x[y > 0]])
    gains = gains[gains[:, free].any(axis=1)][:, free].astype(float)
    gains /= [np.median(np.abs(column[column != 0])) if column.any() else 1 for column in gains.T]
    gains /= np.abs(gains).max(axis=1, keepdims=True)
    # In an orthonormal basis, near copies of columns are no harder than any others.
    _, singular, back = np.linalg.svd(gains, full_matrices=False)
    flat = singular < 1e-13 * singular[0]
    to_parameters = back.T / np.where(flat, 1e-3 * singular[0], singular)
    moves = gains @ to_parameters * ~flat
    signs = np.isfinite(reference.high[free]) * 1.0 - np.isfinite(reference.low[free])
    outward = signs[signs != 0, None] * to_parameters[signs != 0]
    limits = np.vstack([-moves, outward / np.abs(outward).max(axis=1, keepdims=True)])
    found = linprog(-moves.sum(axis=0), limits, np.zeros(len(limits)), bounds=(-1, 1))
    return found.status == 0 and found.fun < -1e-6
