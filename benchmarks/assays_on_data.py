"""What the models of views and time courses find in published data, as a table and a picture."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from tables import listed, row, run_cases

import isotherm as iso
from isotherm import dynamics, multiview

FIGURE = Figure((19, 8), layout="constrained")
AXES = FIGURE.subplots(2, 4)
read = partial(pd.read_csv, index_col=0)


def draw_map(values, color, title, ax):
    cells = AnnData(obs=pd.DataFrame({title: np.asarray(color)}).rename(str))
    cells.obsm["X_phate"] = iso.PHATE().fit_transform(np.asarray(values))
    iso.pl.phate(cells, title, ax=ax)


def nutrimouse(options):
    folder = next(options.data.rglob("nutrimouse"))
    views = {name: read(folder / f"{name}.csv") for name in ("gene", "lipid")}
    for model in (multiview.SparseCCA(3), multiview.CCA(3)):
        table = model.set_params(n_permutations=999).fit(views).summary_
        case = f"Nutrimouse, `{type(model).__name__}`: held-out correlations; first p-value"
        row(case, f"{listed(table['held_out'])}; {table['pvalue'].iloc[0]:g}")
    labels = read(folder / "labels.csv")["genotype"]
    iso.pl.paired_scores(model, views, labels, ax=AXES[0, 0]).set_title("Nutrimouse: CCA")


def tumours(options):
    folder = next(options.data.rglob("breast_tcga"))
    train, test = (
        {file.stem.split("_")[1]: read(file) for file in sorted(folder.glob(f"{part}_*.csv"))}
        for part in ("train", "test")
    )
    known, unknown = (own.pop("subtype").squeeze() for own in (train, test))
    mosaic = {name: pd.concat([own, test.get(name)]) for name, own in train.items()}
    factors = multiview.MosaicFactors().fit(mosaic)
    row("Tumours, mosaic: held-out R² of miRNA; mRNA; protein", listed(factors.held_out(mosaic)))
    joint = factors.embedding_
    by_factors = LogisticRegression().fit(factors.factors_.loc[known.index], known)
    both = multiview.CooperativeClassifier().fit({name: train[name] for name in test}, known)
    scores = (
        by_factors.score(factors.factors_.loc[unknown.index], unknown),
        both.score(test, unknown),
    )
    row("Subtypes of the 70 without protein: accuracy from factors; cooperative", listed(scores))
    iso.pl.variance_explained(factors, ax=AXES[0, 1]).set_title("Tumours: mosaic factors")
    draw_map(joint, pd.concat([known, unknown])[joint.index], "Tumours: joint map", AXES[0, 2])


def cite_seq(options):
    folder = next(options.data.rglob("eccite_pbmc"))
    cells, antibodies = iso.read(folder / "rna.h5ad"), read(folder / "adt.csv")
    for step in (iso.pp.normalize, iso.pp.variable_genes):
        step(cells)
    rna = cells[:, cells.var["variable_gene"]].to_df("normalized")
    clr = iso.inference.CenteredLogRatio().set_output(transform="pandas")
    views = {"rna": rna, "protein": clr.fit_transform(antibodies)}
    model = multiview.SparseCCA(3).fit(views)
    sizes = "; ".join(f"{len(own):,}" for own in model.selected_.values())
    case = "CITE-seq, `SparseCCA`: held-out correlations; genes; antibodies"
    row(case, f"{listed(model.held_out_correlations_)}; {sizes}")
    iso.pl.view_weights(model, ax=AXES[0, 3]).set_title("CITE-seq: sparse CCA")


def snare_seq(options):
    folder = next(options.data.rglob("snareseq"))
    rna, atac = (np.load(folder / f"SNAREseq_{name}_feat.npy") for name in ("rna", "atac"))
    atac = np.sqrt(atac / atac.sum(axis=1, keepdims=True))
    lines = pd.read_csv(folder / "SNAREseq_metadata.txt", sep="\t")["CellType"]
    third = np.arange(len(rna))[:, None] % 3
    views = {"rna": np.where(third == 0, np.nan, rna), "atac": np.where(third == 1, np.nan, atac)}
    joint = multiview.MosaicFactors().fit_transform(views)
    centered = [np.nan_to_num(own - np.nanmean(own, axis=0)) for own in views.values()]
    apart = np.hstack([own / np.linalg.norm(own) for own in centered])
    own, plain = (cross_val_score(KNeighborsClassifier(), x, lines).mean() for x in (joint, apart))
    case = "SNARE-seq, a third with each assay alone: cell lines from neighbours"
    row(case, listed(own), "Gaps filled with means", listed(plain))
    draw_map(joint, lines, "SNARE-seq: joint map", AXES[1, 0])
    kinds = np.take(["ATAC", "RNA", "both"], third[:, 0])
    draw_map(joint, kinds, "SNARE-seq: what was measured", AXES[1, 1])


def antibiotics(options):
    folder = next(options.data.rglob("antibiotics"))
    counts, samples = read(folder / "counts.csv"), read(folder / "samples.csv")
    drug = samples["condition"].isin(["1st Cp", "2nd Cp"]).rename("ciprofloxacin")
    courses = dynamics.TimeCourses.from_counts(counts, samples["ind"], samples["time"], drug)
    own, last = dynamics.held_out_errors(courses)[["model", "last_value"]].mean()
    row("Antibiotics, held-out people, 5 steps: error", listed(own), "Last value", listed(last))
    found = dynamics.TransferFunction().fit(courses).counterfactual(courses)
    iso.pl.counterfactual(found, 4, ax=AXES[1, 2]).set_title("Ciprofloxacin: largest effects")
    top = found.effect.abs().sum().idxmax()
    iso.pl.trajectory(courses, top, ax=AXES[1, 3]).set_title("The first, as measured")


if __name__ == "__main__":
    cases = nutrimouse, tumours, cite_seq, snare_seq, antibiotics
    run_cases(argparse.ArgumentParser(description=__doc__), [], cases)
    if all(ax.has_data() for ax in AXES.flat):
        FIGURE.savefig(Path(__file__).parents[1] / "docs" / "assays-published.png", dpi=70)
