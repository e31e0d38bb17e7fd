"""The GPU's synchronous steps in float64 NumPy, written pair by pair from docs/gpu.md."""

import numpy as np

TILE_TOKENS = 8


def draw_negative(key, number, alias_table):
    """Return the word that the `number`-th output of SplitMix64 selects from the alias table."""
    bits = (int(key) + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    high, low = divmod(bits ^ bits >> 31, 2**32)
    cell = high * len(alias_table) >> 32
    threshold, alias = alias_table[cell].tolist()
    return cell if low < threshold else alias


def compute_damping(contraction):
    return -np.expm1(-np.maximum(contraction, 1e-12)) / np.maximum(contraction, 1e-12)


def list_pairs(words, radii, position, key, spec, partitioning):
    """Yield (side, output word, label, weight) for the input at `position`."""
    left, right = map(int, radii[position])
    before, after = range(position - left, position), range(position + 1, position + right + 1)
    for side, window in enumerate([after, before] if spec.side_count == 2 else [[*before, *after]]):
        targets = [position][: len(window)] if spec.is_cbow else window
        for target in targets:
            yield side, words[target], 1, 1
        first = (position // TILE_TOKENS * spec.side_count + side) * spec.tile_negatives
        for number in range(first, first + spec.tile_negatives):
            weight = len(targets) * spec.negatives / spec.tile_negatives
            yield side, draw_negative(key, number, partitioning.alias_tables), -1, weight


def train_chunk(table, words, radii, key, rate, step_count, spec, partitioning, curvature_per_norm):
    """Update `table`, the input rows and then the output rows; return the loss and each row's a."""
    word_count, loss, total = len(table) // (1 + spec.side_count), 0.0, np.zeros(len(table))
    for step in range(step_count):
        gradients, curvatures = np.zeros_like(table), np.zeros(len(table))
        for position in np.flatnonzero(radii.any(1)).tolist():
            if position // TILE_TOKENS % step_count != step:
                continue
            rows = words[position : position + 1]
            if spec.is_cbow:
                left, right = map(int, radii[position])
                rows = np.delete(words[position - left : position + right + 1], left)
            x = table[rows].mean(0)
            pairs = list_pairs(words, radii, position, key, spec, partitioning)
            for side, word, label, weight in pairs:
                output_row = (1 + side) * word_count + word
                u = table[output_row]
                bias = (
                    np.log(spec.negatives) + partitioning.log_noise_ratios[word]
                    if spec.is_nce
                    else 0
                )
                margin = label * (u @ x - bias)
                error = weight / (1 + np.exp(margin))
                loss += weight * np.logaddexp(0, -margin)
                np.add.at(gradients, rows, label * error * u)
                np.add.at(curvatures, rows, error * curvature_per_norm * (u @ u))
                gradients[output_row] += label * error * x
                curvatures[output_row] += error * curvature_per_norm * (x @ x)
        table += rate * compute_damping(rate * curvatures)[:, None] * gradients
        total += rate * curvatures
    return loss, total
