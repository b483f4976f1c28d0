"""How often the abundance test makes a call where nothing changed, and what it finds elsewhere."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import border

import isotherm as iso

FDR, SEEDS = 0.1, range(100)


def simulated():
    cells = iso.datasets.tree(20_000)
    graph, counted = iso.Graph.from_data(iso.counts.normalize(cells.X)), ~border(cells)

    def tests(replicates, fold, sizes=None):
        for seed in SEEDS:
            draw = iso.datasets.assign_samples(
                cells, replicates, fold, sizes=sizes, random_state=seed
            )
            test = iso.compare.abundance_test(graph, draw["condition"], draw["sample"])
            yield test["qvalue"].to_numpy() < FDR, test["log2_fold_change"].to_numpy(), draw

    for name, replicates, sizes in (
        ("3 against 3", 3, None),
        ("2 against 2", 2, None),
        ("8 against 2", (8, 2), None),
        ("3 against 3, sizes tenfold apart within conditions", 3, [1, 3, 10] * 2),
        ("3 against 3, sizes tenfold apart between conditions", 3, [10, 10, 10, 1, 1, 1]),
        ("6 against 6 (shuffled null)", 6, None),
    ):
        rate = np.mean([called.any() for called, _, _ in tests(replicates, 1, sizes)])
        yield f"No change, {name}", f"a call in {rate:.0%} of runs"
    scores = []
    for called, changes, draw in tests(3, 4):
        region = draw["region"].to_numpy()
        false = (called & counted & ~region).sum() / max(1, (called & counted).sum())
        truth = draw["log2_fold_change"][region].mean()
        scores.append((called[region].mean(), false, np.median(changes[region]), truth))
    outcome = (
        "{:.0%} of it called, false share {:.3f}, median log2 fold change {:.2f} (truth {:.2f})"
    )
    yield "A region enriched fourfold, 3 against 3", outcome.format(*np.mean(scores, axis=0))


def melanoma(path):
    cells = pd.read_csv(path)
    patient = cells["sample"].str.extract(r"(P\d+)", expand=False)
    # One sample a patient: the one from before treatment, if there is one.
    first = (
        cells["sample"].groupby(patient).agg(lambda s: min(s, key=lambda x: ("Pre" not in x, x)))
    )
    cells = cells[cells["sample"].isin(first)].reset_index(drop=True)
    graph, samples = iso.Graph.from_data(cells.select_dtypes(float)), cells["sample"]
    responses = cells.groupby("sample")["response"].first()

    def n_called(labels):
        condition = samples.map(pd.Series(labels, responses.index))
        return int((iso.compare.abundance_test(graph, condition, samples)["qvalue"] < FDR).sum())

    shuffles = (np.random.default_rng(seed).permutation(responses.to_numpy()) for seed in SEEDS)
    rate = np.mean([n_called(labels) > 0 for labels in shuffles])
    yield f"Melanoma, {len(responses)} patients, response shuffled", f"a call in {rate:.0%} of runs"
    yield (
        "Melanoma, true response",
        f"{n_called(responses.to_numpy()):,} of {len(cells):,} cells called",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with the published data sets")
    folder = parser.parse_args().data
    files = folder.rglob("sadefeldman2018_melanoma_pcs.csv.gz") if folder else ()
    print("| Experiment | Outcome at q < 0.1 |\n| --- | --- |")
    for rows in (*map(melanoma, files), simulated()):
        for row in rows:
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
