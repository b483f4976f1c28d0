"""The page: what was found, in the template's words."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from anndata import AnnData
from plotly.offline import get_plotlyjs

from isotherm._annotated import ARCSINH, NEIGHBORS, VARIABLE, column
from isotherm.report import _charts
from isotherm.report._contrasts import tested
from isotherm.report._genes import shown_denoiser
from isotherm.report._map import map_data

_LIMIT = 14_000_000  # bytes
_MOST_REGIONS, _MOST_CLUSTERS, _MOST_GENES = 12, 60, 12
_MARKERS = 8
_CELL_TYPE = re.compile(r"(?i)cell[_. ]?type.*|annotation|cluster_id")


def write(result: AnnData, tables: dict[str, pd.DataFrame], log: str, path: Path) -> None:
    """Write the page for a result of `pipeline.run`, with its `tables` and its summary."""
    run, graph = result.uns["run"], result.uns[NEIGHBORS]
    written = set(run["written"]["uns"]) - ({"denoised", "magic"} - {shown_denoiser(result)})
    found = {
        key: result.uns[key] if key in written else None
        for key in ("meld", "abundance", "denoised", "magic", ARCSINH)
    }
    comparisons = list(_comparisons(result, tables)) if found["abundance"] else []
    clusters, changed = _clusters(result, tables["markers"]), _changed_genes(result, tables)
    listed = [*(region for one in comparisons for region in one["regions"]), *clusters]
    featured = [
        row["gene"] for rows in (*(x["markers"] for x in listed), changed["top"]) for row in rows
    ]
    context = found | {
        "run": run,
        "params": run["params"],
        "graph": graph,
        "phate": result.uns["phate"],
        "qc": result.uns["qc"],
        "n_cells": result.n_obs,
        "n_genes": result.var["qc_passed"].sum(),
        "n_variable": result.var[VARIABLE].sum(),
        "n_dimensions": result.obsm[f"X_{NEIGHBORS}_pca"].shape[1],
        "n_clusters": column(result, "phate_cluster").nunique(),
        "n_pieces": column(result, "phate_component").nunique(),
        "cofactors": np.unique(result.uns[ARCSINH]["cofactors"]) if ARCSINH in written else (),
        "comparisons": comparisons,
        "clusters": clusters,
        "changed": changed,
        "charts": _charts.diagnostics(result),
        "log": log,
        "plotly": get_plotlyjs(),
    }
    page = _template()
    empty = page.render(context, data={"n": 0, "genes": [], "layers": []})
    data = map_data(result, list(dict.fromkeys(featured)), _LIMIT - len(empty.encode()))
    path.write_text(page.render(context, data=data), "utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("isotherm.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["n"] = "{:,}".format
    environment.filters["percent"] = lambda share: (
        f"{share:.{int(0 < share < 0.01 or 0.99 < share < 1)}%}"
    )
    environment.filters["g"] = lambda value, digits=6: f"{float(f'{value:.{digits}g}'):g}"
    return environment.get_template("page.html")


def _comparisons(result: AnnData, tables: dict[str, pd.DataFrame]) -> Iterator[dict[str, Any]]:
    tests, regions = tested(result), tables["regions"]
    for place, test in enumerate(tests):
        own = regions[regions["contrast"] == test["contrast"]]
        labels = column(result, f"{test['key']}_region")
        shown = own[: max(2, _MOST_REGIONS // len(tests)) * (place < _MOST_REGIONS)].to_dict(
            "records"
        )
        for region in shown:
            is_inside = labels == region["region"]
            region["log2_fold_change"] *= test["span"]
            region["markers"] = _markers(
                tables["markers"], f"region of {test['contrast']}", region["region"]
            )
            region["chart"] = _charts.region_shares(result, is_inside)
            region["cluster"] = _commonest(column(result, "phate_cluster")[is_inside])
            region["type"] = _commonest_type(result, is_inside)
        yield test | {"place": place, "regions": shown, "n_regions": len(own)}


def _clusters(result: AnnData, markers: pd.DataFrame) -> list[dict[str, Any]]:
    labels = column(result, "phate_cluster")
    return [
        {
            "name": name,
            "n_cells": size,
            "markers": _markers(markers, "cluster", name),
            "type": _commonest_type(result, labels == name),
        }
        for name, size in labels.value_counts(sort=False)[:_MOST_CLUSTERS].items()
    ]


def _changed_genes(result: AnnData, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """The number of genes that changed within a cluster, and the strongest, each at its best."""
    if (table := tables.get("differential_expression")) is None:
        return {"n": None, "top": []}
    table = table[table["grouping"] == "cluster"]
    called = table[table["overall_qvalue"] < result.uns["run"]["params"]["fdr"]]
    best = called.sort_values("pvalue", kind="stable").drop_duplicates("gene")
    top, tests = _named(best[:_MOST_GENES]), {test["contrast"]: test for test in tested(result)}
    for row in top:
        row["log2_fold_change"] *= tests[row["contrast"]]["span"]
    return {
        "n": len(best) if len(table) else None,
        "top": top,
        "n_tested": table["group"].nunique(),
    }


def _markers(markers: pd.DataFrame, grouping: str, group: str) -> list[dict[str, Any]]:
    return _named(
        markers[(markers["grouping"] == grouping) & (markers["group"] == group)][:_MARKERS]
    )


def _named(genes: pd.DataFrame) -> list[dict[str, Any]]:
    return [{"symbol": row["gene"]} | row for row in genes.to_dict("records")]


def _commonest(labels: pd.Series) -> dict[str, Any] | None:
    sizes = labels.value_counts()
    return {"name": sizes.index[0], "share": sizes.iloc[0] / len(labels)} if sizes.sum() else None


def _commonest_type(result: AnnData, is_inside: pd.Series) -> dict[str, Any] | None:
    """The main cell type, if the user's labels give types."""
    labels = pd.DataFrame(result.obs).select_dtypes(exclude="number")
    key = next((key for key in labels if _CELL_TYPE.fullmatch(str(key))), None)
    return None if key is None else _commonest(column(result, key)[is_inside])
