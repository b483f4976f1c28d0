"""A run's comparisons as the page words them."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm._annotated import column
from isotherm.inference import contrasts


def tested(result: AnnData) -> list[dict[str, Any]]:
    """Each contrast's record, with a `title`, and the `span` by which to multiply its changes.

    A trend's change per unit can be vanishingly small, so the page gives it over the whole range.
    """
    params = result.uns["run"]["params"]
    if "abundance" not in result.uns["run"]["written"]["uns"]:
        return []
    records = result.uns["abundance"]["contrasts"].to_dict("records")
    condition = column(result, params["condition"])
    if contrasts(condition, params["control"]) != [None]:
        return [record | {"title": record["contrast"], "span": 1} for record in records]
    levels = pd.Categorical(condition)
    first, last = levels.remove_unused_categories().categories[[0, -1]]
    if pd.api.types.is_numeric_dtype(levels.categories):
        span, first, last = last - first, f"{first:g}", f"{last:g}"
    else:
        span = np.ptp(levels.codes)
    title = f"{params['condition']} from {first} to {last}"
    return [records[0] | {"title": title, "span": float(span)}]
