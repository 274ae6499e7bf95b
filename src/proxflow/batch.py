"""Many models side by side.

Coefficients are a (coordinates, columns) matrix. Coordinate 0 is the intercept, and 1 + j is
feature j. Model m owns `outputs` neighbouring columns: one for each class of a multinomial, and
otherwise one. Figures about whole models are (models,) vectors.
"""

import numpy as np

from proxflow.arrays import Array, Floats, Ints


def columns_of(models: Ints, outputs: int) -> Ints:
    return models if outputs == 1 else (models[:, None] * outputs + np.arange(outputs)).ravel()


def take_models(matrix: Floats, models: Ints, outputs: int) -> Floats:
    """Where `models` are all of them in order, the matrix itself."""
    by_model = matrix.reshape(*matrix.shape[:-1], matrix.shape[-1] // outputs, outputs)
    if len(models) == by_model.shape[-2] and (models == np.arange(len(models))).all():
        return matrix
    return by_model.take(models, axis=-2).reshape(*matrix.shape[:-1], len(models) * outputs)


def sum_by_model(by_column: Floats, outputs: int) -> Floats:
    return by_column if outputs == 1 else by_column.reshape(-1, outputs).sum(axis=1)


def max_by_model(by_column: Floats, outputs: int) -> Floats:
    return by_column if outputs == 1 else by_column.reshape(-1, outputs).max(axis=1)


def inner(a: Floats, b: Floats, outputs: int) -> Floats:
    """Each model's inner product."""
    return sum_by_model(np.einsum("jl,jl->l", a, b, dtype=np.float64), outputs)


def model_major(matrix: Array, outputs: int, order: tuple[int, int, int] = (1, 2, 0)) -> Floats:
    """A float64 copy with one row per model, by default output after output."""
    cube = matrix.reshape(len(matrix), -1, outputs).transpose(order)
    return np.array(cube, np.float64, order="C").reshape(len(cube), -1)


def coordinate_major(by_model: Floats, outputs: int) -> Floats:
    """The inverse of `model_major`."""
    return np.ascontiguousarray(by_model.reshape(len(by_model) * outputs, -1).T)
