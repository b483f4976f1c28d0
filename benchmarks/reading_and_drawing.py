"""Time the readers beside scanpy's, a large map beside matplotlib's, and the stages of a run."""

import io
import tempfile
import warnings
from functools import partial
from pathlib import Path

import anndata
import files
import loompy
import numpy as np
import pandas as pd
import scanpy as sc
from matplotlib.figure import Figure
from timing import best_times, timed

import isotherm as iso


def saved_files(folder):
    """Each file's description and path, and scanpy's reader for it."""
    cells = iso.datasets.tree(20_000, 2000)
    cells.obs_names = files.barcodes(cells.n_obs)
    table = cells.to_df().astype(int)
    table.to_csv(folder / "cells.csv")
    yield "CSV", folder / "cells.csv", sc.read_csv
    table.T.to_csv(folder / "genes.csv")
    yield "CSV, genes in rows", folder / "genes.csv", sc.read_csv
    table.T.to_csv(
        folder / "genes.tsv.gz", sep="\t", compression={"method": "gzip", "compresslevel": 1}
    )
    yield "Gzipped TSV, genes in rows", folder / "genes.tsv.gz", sc.read_text
    yield "Cell Ranger folder", files.tenx_folder(folder / "tenx", table), sc.read_10x_mtx
    yield "Cell Ranger .h5", files.tenx_h5(folder / "tenx.h5", matrix=table), sc.read_10x_h5
    iso.io.write_h5ad(cells, folder / "cells.h5ad")
    yield "h5ad", folder / "cells.h5ad", sc.read_h5ad
    cells.write_zarr(folder / "cells.zarr")
    yield "zarr", folder / "cells.zarr", anndata.read_zarr
    names = {"Gene": table.columns.to_numpy(str)}, {"CellID": table.index.to_numpy(str)}
    loompy.create(str(folder / "cells.loom"), table.to_numpy(np.float32).T, *names)
    yield "loom", folder / "cells.loom", sc.read_loom
    table.iloc[:1000, :500].to_excel(folder / "cells.xlsx", engine="xlsxwriter")
    yield "Excel, 1,000 x 500", folder / "cells.xlsx", partial(sc.read_excel, sheet=0)


def maps():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1_000_000, 2))
    obs = pd.DataFrame({"a number": points[:, 0], "a label": pd.cut(points[:, 1], 10)})
    cells = anndata.AnnData(obs=obs.rename(str), obsm={"X_phate": points})

    def draw(call):
        figure = Figure((5.5, 4.5))
        call(ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), dpi=130)

    colors = {
        None: None,
        "a number": points[:100_000, 0],
        "a label": obs["a label"].cat.codes[:100_000],
    }
    for name, values in colors.items():
        yield (
            f"Map of a million cells, {f'coloured by {name}' if name else 'one colour'}",
            (
                partial(draw, partial(iso.pl.phate, cells, name)),
                partial(
                    draw, lambda ax, values=values: ax.scatter(*points[:100_000].T, s=1, c=values)
                ),
            ),
        )


def stages(folder):
    cells = iso.datasets.experiment(100_000, 2000)
    for name, rows in cells.obs.groupby("sample", observed=True).indices.items():
        files.tenx_folder(folder / "study" / name, cells[rows].to_df())
    sheet = cells.obs[["sample", "condition"]].drop_duplicates()
    cells, reading = timed(partial(iso.read, folder / "study", samples=sheet))
    result, analysis = timed(
        partial(iso.pipeline.run, cells, condition="condition", sample="sample")
    )
    _, writing = timed(partial(iso.pipeline.write, result, folder / "out"))
    size = (folder / "out" / "report.html").stat().st_size
    print(
        f"\n100,000 x 2,000 from six gzipped Cell Ranger folders: reading {reading:.1f} s, "
        f"analysis {analysis:.1f} s, plotting and writing {writing:.1f} s. "
        f"The report is {size / 1e6:.1f} MB."
    )


def main():
    warnings.simplefilter("ignore")
    anndata.settings.allow_write_nullable_strings = True
    print("| Case | isotherm, seconds | Peer, seconds | isotherm is faster by |")
    print("| --- | ---: | ---: | ---: |")

    def row(name, calls):
        ours, theirs = best_times(*calls)
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f}x |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        for name, path, peer in saved_files(Path(scratch)):
            row(name, (partial(iso.read, path), partial(peer, path)))
        for name, calls in maps():
            row(name, calls)
        stages(Path(scratch))


if __name__ == "__main__":
    main()
