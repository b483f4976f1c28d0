"""A random split of molecules that depends on the data alone, and not on its order or container."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from isotherm.core import Matrix, compiled, mix

HELD_OUT = 0.2
_ONE_BY_ONE = 64  # larger counts are split in the normal approximation


@dataclass(frozen=True, eq=False)
class Splitter:
    """Each count's random numbers come from a key for its gene and a key for its cell."""

    gene_keys: np.ndarray

    @classmethod
    def for_genes(cls, counts: Matrix, seed: int) -> Splitter:
        """Key each gene by its column's statistics."""
        summary, keys = counts.summary, np.full(counts.shape[1], seed, np.uint64)
        for statistic in (summary.n_nonzero, summary.highs, summary.means, summary.variances):
            # Single precision hides the order in which the sums were taken.
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + statistic.astype("f4").view(np.uint32)
        return cls(keys)

    def cell_keys(self, counts: Matrix, genes: np.ndarray) -> np.ndarray:
        """Key each cell by its counts of the given genes. Identical cells are split alike."""
        keys = np.empty(counts.shape[0], np.uint64)
        return counts.fill(keys, partial(_cell_keys, self.gene_keys[genes]))

    def training(self, counts: Matrix, genes: np.ndarray, cell_keys: np.ndarray) -> Matrix:
        """The molecules that are not held out, for `counts` that hold the given genes."""
        training = counts.revalued(partial(_training, self.gene_keys[genes]), cell_keys)
        return training.kept(always=True)


def _cell_keys(gene_keys: np.ndarray, block: Matrix) -> np.ndarray:
    keys = np.empty(block.shape[0], np.uint64)
    _key(*block.entries(), gene_keys, keys)
    return keys


def _training(gene_keys: np.ndarray, block: Matrix, cell_keys: np.ndarray) -> np.ndarray:
    kept = np.empty(block.stored.shape, block.dtype)
    _thin(*block.entries(), gene_keys, cell_keys, kept.reshape(-1))
    return kept


@compiled
def _key(
    starts: np.ndarray, genes: np.ndarray, counts: np.ndarray, keys: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        total = np.uint64(0)
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            if counts[entry] != 0:
                total += mix(keys[genes[entry]] + np.float64(counts[entry]).view(np.uint64))
        out[i] = total


@compiled
def _thin(
    starts: np.ndarray,
    genes: np.ndarray,
    counts: np.ndarray,
    gene_keys: np.ndarray,
    cell_keys: np.ndarray,
    out: np.ndarray,
) -> None:
    limit = np.uint64(HELD_OUT * 2.0**64)
    for i in range(len(cell_keys)):
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            count, bits, lost = counts[entry], cell_keys[i] ^ gene_keys[genes[entry]], 0.0
            if count > _ONE_BY_ONE:
                radius = np.sqrt(-2 * np.log((mix(bits) + 1.0) / 2.0**64))
                normal = radius * np.cos(mix(mix(bits)) / 2.0**63 * np.pi)
                lost = np.rint(
                    count * HELD_OUT + normal * np.sqrt(count * HELD_OUT * (1 - HELD_OUT))
                )
            else:
                for molecule in range(int(np.ceil(count))):
                    bits = mix(bits)
                    lost += (bits < limit) * min(1, count - molecule)
            out[entry] = count - max(lost, 0)
