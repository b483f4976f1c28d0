"""What a run did, in plain words."""

from anndata import AnnData

from isotherm._annotated import NEIGHBORS, VARIABLE
from isotherm.counts import gene_features

_TREATMENT = {
    "counts": "Values are raw counts: scaled to the median library size, then square-rooted.",
    "abundances": (
        "Values are not whole numbers, and too large to be logs: treated as abundances, scaled to "
        "the median total, then square-rooted."
    ),
    "transformed": (
        "Values are not raw counts, and look log-transformed or scaled: used as they are, with no "
        "normalising and no library-size or mitochondrial filter. --layer can choose raw counts."
    ),
}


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
    return lines


def _structure(result: AnnData) -> list[str]:
    use_rep, recall = result.uns["run"]["params"]["use_rep"], result.uns[NEIGHBORS]["recall"]
    source = f"obsm[{use_rep!r}]" if use_rep else f"{result.var[VARIABLE].sum():,} variable genes"
    search = "exact" if recall == 1 else f"{recall:.0%} of true neighbours found in a sample"
    n_clusters, n_pieces = (result.obs[f"phate_{k}"].nunique() for k in ("cluster", "component"))
    pieces = f", in {n_pieces:,} unconnected pieces" if n_pieces > 1 else ""
    lines = [
        f"Neighbours: from {source} ({search}).",
        f"Map: {result.uns['phate']['t']:,} diffusion steps, {n_clusters} clusters{pieces}.",
    ]
    if "magic" in result.uns["run"]["written"]["obsm"]:
        n_genes, t = result.obsm["magic"].shape[1], result.uns["magic"]["t"]
        how = f"MAGIC, t={t}" if t else "left as they are, since neighbours did not predict them"
        lines.append(f"Denoised: {n_genes:,} genes ({how}).")
    return lines


def _comparison(result: AnnData) -> list[str]:
    if result.uns["run"]["params"]["condition"] is None:
        return ["No --condition was given, so nothing was compared."]
    sizes = result.uns["meld"]["n_cells"]["n_cells"]
    levels = ", ".join(f"{level} ({n:,} cells)" for level, n in sizes.items())
    return [f"MELD: relative likelihoods of {levels}."]
