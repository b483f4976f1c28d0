"""What a run did, in plain words."""

from typing import Any

from anndata import AnnData

from isotherm._annotated import NEIGHBORS, VARIABLE, lookup
from isotherm.counts import gene_features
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


def summarize(result: AnnData) -> str:
    """A few lines on the result of `run`."""
    return "\n".join([*_input(result), *_structure(result), *_comparison(result)])


def _input(result: AnnData) -> list[str]:
    n_cells, n_features = result.uns["run"]["input_shape"]
    lines = [f"Input: {n_cells:,} cells x {n_features:,} features."]
    lines.append(_TREATMENT[result.uns["run"]["values"]])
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
    for sample in result.uns["run"]["passed"].query("n_passed == 0")["level"]:
        lines.append(f"  no cell of the sample {sample} passed")
    lines += [f"The input's {move}." for move in result.uns["run"]["moved"]]
    for kind, count in result.uns.get("renamed_repeats", {}).items():
        lines.append(f"{count:,} repeated {kind} names were given the suffixes -1, -2 and so on.")
    return lines


def _structure(result: AnnData) -> list[str]:
    use_rep, recall = result.uns["run"]["params"]["use_rep"], result.uns[NEIGHBORS]["recall"]
    source = f"obsm[{use_rep!r}]" if use_rep else f"{result.var[VARIABLE].sum():,} variable genes"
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
    for key in {"denoised", "magic"}.intersection(result.uns["run"]["written"]["obsm"]):
        record = result.uns[key]
        how = f"MAGIC, t={record['t']}" if key == "magic" else "expected counts, cross-validated"
        if not (record["t"] if key == "magic" else record["has_structure"]):
            how = "not smoothed, since similar cells did not predict them"
        return [f"Denoised: {lookup(result, 'obsm', key).shape[1]:,} genes ({how})."]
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
        return [*lines, "No test was run: that needs replicates, which --sample names."]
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
        lines.append(_expression(result.uns["phate_cluster_expression"], fdr))
    return lines


def _expression(record: dict[str, Any], fdr: float) -> str:
    table, n_untested = record["table"], record["untested"]["group"].nunique()
    if table.empty:
        return "Expression: no cluster holds enough cells of both conditions to be tested."
    n_changed = table["gene"][table["qvalue"] < fdr].nunique()
    rest = f"; {_count(n_untested, 'cluster')} lacked cells in too many samples" * bool(n_untested)
    return f"Expression: {_count(n_changed, 'gene')} changed within a cluster{rest}."


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
