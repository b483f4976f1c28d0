"""What is timed. Each function does its imports and set-up, and returns the call to measure.

This file also runs in the peers' environment, so it imports nothing of isotherm's at the top.
"""

import numpy as np


def isotherm_phate(data):
    from isotherm import PHATE

    return lambda: PHATE().fit_transform(data["X"])


def phate(data):
    from phate import PHATE

    return lambda: PHATE(n_jobs=-1, random_state=0, verbose=0).fit_transform(data["X"])


def manifolds_rs(data):
    """The fastest of its searches, landmark methods and MDS solvers at 2,000 landmarks."""
    from manifolds_rs import PHATE, PhateDiffusion
    from sklearn.decomposition import PCA

    diffusion = PhateDiffusion(n_landmarks=2000, landmark_method="density")
    model = PHATE(k=5, ann="ivf", mds="classic", diffusion_params=diffusion)
    pca = PCA(100, svd_solver="covariance_eigh")
    return lambda: model.fit_transform(pca.fit_transform(data["X"].toarray()).astype(np.float32))


def isotherm_magic(data):
    from isotherm import MAGIC

    return lambda: MAGIC(t=3).fit_transform(data["X"])


def magic_impute(data):
    from magic import MAGIC

    return lambda: MAGIC(t=3, n_jobs=-1, random_state=0, verbose=0).fit_transform(
        data["X"], genes="all_genes"
    )


def isotherm_meld(data):
    from isotherm import MELD

    return lambda: MELD().fit_transform(data["X"], data["condition"])


def meld(data):
    from meld import MELD

    return lambda: MELD(n_jobs=-1, random_state=0, verbose=0).fit_transform(
        data["X"], data["condition"]
    )


def isotherm_counts(data):
    from isotherm import CountDenoiser

    return lambda: CountDenoiser().fit_transform(data["counts"])


def magic_impute_squared(data):
    smooth = magic_impute(data)
    return lambda: np.square(smooth())


def isotherm_counts_on_graph(data):
    from isotherm import CountDenoiser, Graph

    graph = Graph.from_data(data["X"])
    return lambda: CountDenoiser().fit_transform(data["counts"], graph=graph)


def isotherm_test_on_graph(data):
    from isotherm import Graph
    from isotherm.compare import abundance_test

    graph = Graph.from_data(data["X"])
    return lambda: abundance_test(graph, data["condition"], data["sample"])["qvalue"]


def isotherm_clusters_on_graph(data):
    from isotherm import Graph, VertexFrequencyCluster

    graph = Graph.from_data(data["X"])
    return lambda: VertexFrequencyCluster().fit_predict(graph, data["condition"])


def isotherm_tests(data):
    from isotherm import Graph
    from isotherm.compare import abundance_test

    graph, conditions, samples = Graph.from_data(data["X"]), data["conditions"], data["samples"]
    return lambda: [
        abundance_test(graph, *draw)["qvalue"] < 0.1
        for draw in zip(conditions, samples, strict=True)
    ]


def milo_tuned(data):
    """100 neighbours, and a cell is called if most of its neighbourhoods are."""
    return milo(data, n_neighbors=100, dissent=-1)


def milo(data, n_neighbors=30, dissent=0):
    """A cell is called if any of its neighbourhoods is."""
    import anndata
    import pertpy
    import scanpy

    cells, tool = anndata.AnnData(data["X"]), pertpy.tl.Milo()
    scanpy.pp.pca(cells, 30)
    scanpy.pp.neighbors(cells, n_neighbors=n_neighbors)

    def called(condition, sample):
        cells.obs["condition"], cells.obs["sample"] = condition, sample
        counted = tool.count_nhoods(cells, "sample")
        tool.da_nhoods(counted, design="~condition")
        votes = np.where(counted["milo"].var["SpatialFDR"] < 0.1, 1, dissent)
        return cells.obsm["nhoods"] @ votes > 0

    def run():
        tool.make_nhoods(cells)
        return list(map(called, data["conditions"], data["samples"], strict=False))

    return run
