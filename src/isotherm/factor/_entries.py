"""Products with a block's non-zero entries, raised to a power."""

import numpy as np

from isotherm.core import Matrix, WideRows, aligned_copy, aligned_empty

SMALLEST = 1e-6
"""Values below this count as zero."""


class Entries:
    """Power 0 is the pattern of non-zeros. A sparse block costs only its non-zeros."""

    def __init__(self, block: Matrix) -> None:
        pattern = (block.stored >= SMALLEST).astype(np.float64)
        self._powers, self._width = [pattern, block.stored * pattern], block.shape[1]
        self._rows = WideRows(block.values, np.float64, pattern) if block.is_sparse else None

    def power(self, power: int) -> np.ndarray:
        """The stored values to the power 0, 1 or 2."""
        if power == len(self._powers):
            self._powers.append(self._powers[1] ** 2)
        return self._powers[power]

    def by_cell(self, power: int, table: np.ndarray) -> np.ndarray:
        """The product entries @ table, for a table with a row a gene."""
        return self.weighted(self.power(power), table)

    def weighted(self, values: np.ndarray, table: np.ndarray) -> np.ndarray:
        """`by_cell` with any values in the place of the stored ones."""
        if self._rows is None:
            return values @ table
        return self._rows.revalued(values).product(_padded(table), 0)[:, : table.shape[1]]

    def by_gene(self, power: int, table: np.ndarray) -> np.ndarray:
        """The product entries.T @ table, for a table with a row a cell."""
        if self._rows is None:
            return self.power(power).T @ table
        padded = _padded(table)
        sums = aligned_empty((self._width, padded.shape[1]), padded.dtype)
        sums[:] = 0
        self._rows.revalued(self.power(power)).add_transposed_product(padded, sums)
        return sums[:, : table.shape[1]]


def _padded(table: np.ndarray) -> np.ndarray:
    """With whole vector registers to a row, since each remainder costs a pass."""
    return aligned_copy(np.pad(table, ((0, 0), (0, -table.shape[1] % 4))))
