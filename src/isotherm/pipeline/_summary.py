"""What a run did, in plain words."""

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm._annotated import ARCSINH, NEIGHBORS, VARIABLE, lookup, run_denoiser
from isotherm.core import examples
from isotherm.counts import COMPENSATED, gene_features
from isotherm.io import NOTES
from isotherm.pipeline._tables import tables

_NOT_COUNTS = " Genes are denoised by MAGIC, and not tested. --layer can choose raw counts."
_TREATMENT = {
    "counts": "Values are raw counts: scaled to the median library size, then square-rooted.",
    "abundances": (
        "Values are not raw counts, and look like linear abundances: scaled to the median total, "
        f"then square-rooted.{_NOT_COUNTS}"
    ),
    "transformed": (
        "Values are not raw counts, and look log-transformed, square-rooted or scaled: used as "
        f"they are, with no library-size or mitochondrial filter.{_NOT_COUNTS}"
    ),
}
_SHOWN_REGIONS = 5


def summarize(result: AnnData, *, names_cells: bool = True) -> str:
    """A few lines on the result of `run`. Without `names_cells`, the reader's examples are cut."""
    notes = [note if names_cells else note.partition(":")[0] for note in _reading(result)]
    lines = [*notes, *_input(result), *_structure(result), *_comparison(result)]
    if len(reused := result.uns["run"].get("reused", ())):
        lines.append(f"Reused from an earlier run: {', '.join(reused)}.")
    return "\n".join(lines)


def summarize_placed(placed: AnnData) -> str:
    """A few lines on the result of `Atlas.place`."""
    facts, lines = placed.uns["project"], _reading(placed)
    lines.append(f"Placed {placed.n_obs:,} of {facts['n_input']:,} cells.")
    if n_failed := facts["n_input"] - placed.n_obs:
        lines.append(f"  {_count(n_failed, 'cell')} failed quality control")
    if len(missing := facts["missing"]):
        lines.append(
            f"  {_count(len(missing), 'absent feature')} set to the map's mean: {examples(missing)}"
        )
    if placed.obs["off_map"].any():
        lines.append(
            f"  {_count(placed.obs['off_map'].sum(), 'cell')} unlike any on the map (off_map), "
            "whose positions mean little"
        )
    return "\n".join([*lines, *(f"The input's {move}." for move in facts["moved"])])


def _reading(adata: AnnData) -> list[str]:
    return [
        *adata.uns.get(NOTES, ()),
        *(
            f"{count:,} repeated {kind} names were given the suffixes -1, -2 and so on."
            for kind, count in adata.uns.get("renamed_repeats", {}).items()
        ),
    ]


def _cytometry(result: AnnData) -> list[str]:
    scale, used = result.uns[ARCSINH], result.var[VARIABLE].to_numpy(bool)
    cofactors = ", ".join(f"{value:g}" for value in np.unique(scale["cofactors"][used]))
    steps = ["compensated"] * (scale["source"] == COMPENSATED)
    steps.append(
        f"arcsinh with cofactor {cofactors}" if scale["is_applied"] else "already transformed"
    )
    return [
        f"Values are cytometry: {', then '.join(steps)}. No events are gated out.",
        f"Channels used: {', '.join(result.var_names[used])}.",
        f"Channels not used: {', '.join(result.var_names[~used]) or 'none'}. --channels chooses.",
        f"Quality control kept {result.n_obs:,} cells.",
    ]


def _input(result: AnnData) -> list[str]:
    run = result.uns["run"]
    n_cells, n_features = run["input_shape"]
    return [
        f"Input: {n_cells:,} cells x {n_features:,} features.",
        *(_cytometry(result) if run["values"] == "cytometry" else _genes(result)),
        *(
            f"  no cell of the sample {x} passed"
            for x in run["passed"].query("n_passed == 0")["level"]
        ),
        *(f"The input's {move}." for move in run["moved"]),
    ]


def _genes(result: AnnData) -> list[str]:
    lines = [_TREATMENT[result.uns["run"]["values"]]]
    n_genes = result.var["qc_passed"].sum()
    lines.append(f"Quality control kept {result.n_obs:,} cells and {n_genes:,} genes.")
    for what, count, reason in result.uns["qc"]["removed"].itertuples(index=False):
        if count:
            lines.append(
                f"  {count:,} {what} {'removed' if what == 'cells' else 'not used'}: {reason}"
            )
    if n_other := (~gene_features(result.var)).sum():
        lines.append(f"  {n_other:,} features not used: antibodies or other non-genes")
    if (
        result.uns["run"]["values"] != "transformed"
        and result.uns["qc"]["params"]["max_mito"] is None
    ):
        lines.append("  no mitochondrial filter: no gene's name starts with MT-")
    return lines


def _structure(result: AnnData) -> list[str]:
    use_rep, recall = result.uns["run"]["params"]["use_rep"], result.uns[NEIGHBORS]["recall"]
    noun = "channel" if result.uns["run"]["values"] == "cytometry" else "variable gene"
    source = f"obsm[{use_rep!r}]" if use_rep else _count(result.var[VARIABLE].sum(), noun)
    search = "exact" if recall == 1 else f"{recall:.0%} of true neighbours found in a sample"
    n_clusters, n_pieces = (result.obs[f"phate_{k}"].nunique() for k in ("cluster", "component"))
    pieces = f", in {n_pieces:,} unconnected pieces" if n_pieces > 1 else ""
    batch, t = result.uns["run"]["params"]["batch"], result.uns["phate"]["t"]
    aligned = f", with the batches of {batch!r} aligned" if batch else ""
    return [
        f"Neighbours: from {source}{aligned} ({search}).",
        f"Map: {t:,} diffusion steps, {_count(n_clusters, 'cluster')}{pieces}.",
        *_denoising(result),
    ]


def _denoising(result: AnnData) -> list[str]:
    if key := run_denoiser(result):
        record = result.uns[key]
        how = f"MAGIC, t={record['t']}" if key == "magic" else "expected counts, cross-validated"
        if not (record["t"] if key == "magic" else record["has_structure"]):
            how = "not smoothed, since similar cells did not predict them"
        noun = "channel" if result.uns["run"]["values"] == "cytometry" else "gene"
        return [f"Denoised: {_count(lookup(result, 'obsm', key).shape[1], noun)} ({how})."]
    return []


def _comparison(result: AnnData) -> list[str]:
    run, lines = result.uns["run"], []
    if run["params"]["condition"] is None:
        return ["No --condition was given, so nothing was compared."]
    if "meld" in run["written"]["uns"]:
        sizes = run["passed"].query("what == 'condition'").itertuples()
        levels = ", ".join(f"{x.level} ({x.n_passed:,} of {x.n_cells:,} cells)" for x in sizes)
        lines.append(
            f"MELD (beta={result.uns['meld']['beta']:g}): relative likelihoods of {levels}."
        )
    if run["params"]["sample"] is None:
        return [
            *lines,
            "No test was run: that needs two samples a condition, which --sample names.",
        ]
    test, fdr, found = result.uns["abundance"], run["params"]["fdr"], tables(result)
    lines.append(f"Relative abundance, tested on {len(test['samples']):,} samples at q < {fdr:g}:")
    for contrast, n_called in test["contrasts"][["contrast", "n_called"]].to_numpy():
        regions = found["regions"][found["regions"]["contrast"] == contrast]
        lines.append(f"  {contrast}: {n_called:,} cells changed")
        lines += [
            f"    {x.region}: {x.n_cells:,} cells, log2 fold change {x.log2_fold_change:+.2g}, "
            f"marked by {' '.join(x.markers.split()[:4]) or 'no gene'}"
            for x in regions[:_SHOWN_REGIONS].itertuples()
        ]
        if len(regions) > _SHOWN_REGIONS:
            lines.append(f"    and {_count(len(regions) - _SHOWN_REGIONS, 'smaller region')}")
    if "differential_expression" in found:
        lines.append(_expression(result, found["differential_expression"], fdr))
    return lines


def _expression(result: AnnData, table: pd.DataFrame, fdr: float) -> str:
    table = table[table["grouping"] == "cluster"]
    n_untested = result.uns["phate_cluster_expression"]["untested"]["group"].nunique()
    if table.empty:
        return "Expression: no cluster holds enough cells of both conditions to be tested."
    n_changed = table["gene"][table["overall_qvalue"] < fdr].nunique()
    rest = f"; {_count(n_untested, 'cluster')} lacked cells in too many samples" * bool(n_untested)
    return f"Expression: {_count(n_changed, 'gene')} changed within a cluster{rest}."


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
