"""Several inputs as one AnnData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm import counts
from isotherm.core import Stream, examples
from isotherm.io._reading import NOTES, note
from isotherm.io._streams import stack, subset

INPUT, ORIGINAL_NAME = "input", "name_in_input"
_CHECKED_CELLS = 2000


def combine(inputs: dict[str, AnnData]) -> AnnData:
    """Stack the cells, on the features that all inputs have. The inputs are used up."""
    inputs = dict(sorted(inputs.items()))  # so that their order on the command line does not count
    parts = list(inputs.values())
    _check_alike(inputs)
    features = _feature_keys(parts)
    shared = features[0]
    for keys in features[1:]:
        shared = shared[shared.isin(keys)]
    if 2 * len(shared) < min(map(len, features)):
        starts = (f"{name} has {examples(part.var_names[:2])}" for name, part in inputs.items())
        raise ValueError(
            f"The inputs share only {len(shared):,} features, so they must be named in different "
            f"ways, or come from different panels: {'; '.join(list(starts)[:8])}."
        )
    var = pd.DataFrame(parts[0].var.iloc[features[0].get_indexer(shared)])
    is_sparse = any(sparse.issparse(part.X) for part in parts)
    is_compensated = any(counts.COMPENSATED in part.layers for part in parts)
    notes = [sentence for part in parts for sentence in part.uns.get(NOTES, ())]
    for (name, part), keys in zip(inputs.items(), features, strict=True):
        part = part if keys.equals(shared) else subset(part, genes=keys.get_indexer(shared))
        part.var_names, part.raw = var.index, None
        if is_sparse and part.X is not None and not isinstance(part.X, Stream):
            part.X = sparse.csr_matrix(part.X)
        if is_compensated and counts.COMPENSATED not in part.layers:
            part.layers[counts.COMPENSATED] = part.X
            notes.append(f"{name} has no spillover matrix, and is not compensated.")
        part.obs[INPUT], part.obs[ORIGINAL_NAME] = name, part.obs_names
        if "sample" not in part.obs:
            part.obs["sample"] = name
        part.obs_names = pd.Index(f"{name}_" + part.obs_names.astype(object)).rename(None)
        inputs[name] = part
    parts = list(inputs.values())
    # An embedding made for one input means nothing beside another's, but is the user's to judge.
    adata = stack(parts)
    adata.var, adata.obs = var, _stack_labels([pd.DataFrame(part.obs) for part in parts])
    note(adata, f"Read {len(inputs):,} inputs: {examples(inputs, 12)}.", *notes)
    if len(lost := pd.Index(np.concatenate(features)).difference(shared)):
        note(
            adata, f"Left out {len(lost):,} features that only some inputs have: {examples(lost)}."
        )
    partial = {k for part in parts for k in (*part.layers, *part.obsm)} - {
        *adata.layers,
        *adata.obsm,
    }
    if partial := partial - {None}:
        note(adata, f"Left out, since only some inputs have them: {examples(sorted(partial))}.")
    return adata


def _feature_keys(parts: list[AnnData]) -> list[pd.Index]:
    """Identifiers if all inputs have them, since symbols change between references and repeat."""
    if all("gene_ids" in part.var and part.var["gene_ids"].is_unique for part in parts):
        return [pd.Index(part.var["gene_ids"].astype(str)) for part in parts]
    if all(counts.is_cytometry(part.var) for part in parts):
        stains = pd.concat([_stains(part.var) for part in parts])
        is_one_panel = stains.groupby(level=0).nunique().max() <= 1
        if is_one_panel and all(part.var["channel"].is_unique for part in parts):
            return [pd.Index(part.var["channel"].astype(str)) for part in parts]
    return [part.var_names for part in parts]


def _stains(var: Any) -> pd.Series:
    """Each channel's marker in lower case, where the file names one."""
    channels = var["channel"].astype(str)
    return pd.Series(var.index.str.lower().where(var.index != channels), channels.to_numpy())


def _check_alike(inputs: dict[str, AnnData]) -> None:
    """Counts beside log values would differ in every cell."""
    kinds = {}
    for name, part in inputs.items():
        if not part.n_obs or not part.n_vars:
            raise ValueError(f"{name} holds {part.n_obs:,} cells and {part.n_vars:,} features.")
        if counts.is_cytometry(part.var):
            kinds["cytometry"] = name
        elif part.X is not None:
            sample: Any = part.X[:: 1 + part.n_obs // _CHECKED_CELLS]
            if np.isfinite(sample.sum()):  # else the analysis names the cell
                kinds[counts.describe_values(sample)] = name
    if len(kinds) > 1:
        listed = ", ".join(f"{name} holds {kind}" for kind, name in kinds.items())
        raise ValueError(f"The inputs hold different kinds of values: {listed}.")


def _stack_labels(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Every column that any input has, in a type that can be saved."""
    stacked = pd.concat(tables)
    for name, values in stacked.items():
        if pd.api.types.is_object_dtype(values) or isinstance(values.dtype, pd.StringDtype):
            text = values.astype(object).map(str, na_action="ignore")
            stacked[name] = text if name == ORIGINAL_NAME else text.astype("category")
    return stacked
