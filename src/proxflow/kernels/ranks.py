"""Weighted counts of scores between sorted edges, and the areas under their curves.

Bin 2k holds the scores between edges k - 1 and k, and bin 2k + 1 those equal to edge k.
Counts are (models, 2 * edges, 2), with the negative class first.
"""

import numpy as np

from proxflow.arrays import Floats, Mask
from proxflow.kernels.jit import kernel

TILE = 256


@kernel
def count_ranks(
    scores: Floats, positive: Mask, weight: Floats, edges: Floats, counts: Floats
) -> None:
    """Add `scores` (models, rows). `edges` is (models, a power of two) and ends in infinity."""
    rows = scores.shape[1]
    below = np.empty(TILE, np.uint64)
    for model in range(scores.shape[0]):
        fence, bins = edges[model], counts[model]
        for start in range(0, rows, TILE):
            tile = scores[model, start : start + TILE]
            for i in range(len(tile)):
                below[i] = 0
            # A tile's searches advance together and without branches, so their loads overlap.
            step = len(fence) // 2
            while step:
                probes, stride = fence[step - 1 :], np.uint64(step)
                for i in range(len(tile)):
                    below[i] += stride * np.uint64(probes[below[i]] < tile[i])
                step //= 2
            for i in range(len(tile)):
                slot = below[i] + below[i] + np.uint64(fence[below[i]] == tile[i])
                bins[slot, np.uint64(positive[start + i])] += weight[start + i]


@kernel
def areas(counts: Floats, grain: float, auc: Floats, average_precision: Floats) -> None:
    """Fill both (models,) results; NaN where a class is absent.

    Between edges the classes are taken to be shuffled. A positive row there, of weight `grain`,
    ranks below half of the rest of its bin.
    """
    for model in range(counts.shape[0]):
        negatives = positives = pairs = precisions = 0.0
        for slot in range(counts.shape[1] - 1, -1, -1):
            negative, positive = counts[model, slot, 0], counts[model, slot, 1]
            pairs += negative * (positives + positive / 2)
            if positive > 0:
                tied = slot % 2 == 1
                hits = positives + (positive if tied else (positive + min(grain, positive)) / 2)
                misses = negatives + (negative if tied else negative / 2)
                precisions += positive * hits / (hits + misses)
            negatives += negative
            positives += positive
        defined = positives > 0 and negatives > 0
        auc[model] = pairs / (positives * negatives) if defined else np.nan
        average_precision[model] = precisions / positives if defined else np.nan
