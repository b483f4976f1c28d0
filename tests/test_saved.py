import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import HAS_TORCH, curve, named
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError

import isotherm as iso

FORMAT_1 = Path(__file__).parent / "saved" / "format-1"
COUNTS = named(np.rint(curve(50, 12, noise=0) * 3) + np.arange(600).reshape(50, 12) % 7 % 3)
OLD, NEW = COUNTS[::2], COUNTS[1::8]
LABELS = np.where(np.arange(25) < 11, "early", "late")


def halves(table):
    return {"first": table.iloc[:, :6], "second": table.iloc[:, 6:]}


def course(table):
    steps = np.arange(len(table))
    return iso.dynamics.TimeCourses(table, 0 * steps, steps, {"drug": steps % 4 == 2})


def scan(seed):
    brain = iso.datasets.brain_phantom(4, length=80, spacing=(3, 3, 3), random_state=seed)
    return iso.applications.brain.Scan(brain.flair, brain.spacing, brain.lesions)


def models():
    """One of each thing that can be saved, as in the files of FORMAT_1."""
    cells = iso.datasets.experiment(25, 12)
    cells.X, cells.var_names, cells.obs["condition"] = OLD.to_numpy(), OLD.columns, LABELS
    return {
        "PHATE": iso.PHATE(n_pca=4).fit(OLD),
        "DiffusionMap": iso.DiffusionMap(3, n_pca=4).fit(OLD),
        "MAGIC": iso.MAGIC(n_pca=4).fit(OLD),
        "CountDenoiser": iso.CountDenoiser(n_pca=4).fit(OLD),
        "MELD": iso.MELD(n_pca=4).fit(OLD, LABELS),
        "VertexFrequencyCluster": iso.VertexFrequencyCluster(3, n_pca=4).fit(OLD, LABELS),
        "ZIFA": iso.ZIFA().fit(OLD),
        "ZIMM": iso.ZIMM(2).fit(OLD),
        "MMF": iso.MMF(matrix="correlation").fit(OLD),
        "RFPHATE": iso.RFPHATE(n_estimators=20).fit(OLD, LABELS),
        "DIG": iso.DIG(window=3, stride=2, n_bins=2).fit(OLD),
        "DIG-fisher": iso.DIG(window=4, stride=2, distance="fisher").fit(OLD.iloc[:, :2]),
        "InformationSelector": iso.information.InformationSelector(2).fit(OLD, LABELS),
        "LibrarySize": iso.inference.LibrarySize().fit(OLD),
        "MedianOfRatios": iso.inference.MedianOfRatios().fit(OLD),
        "CenteredLogRatio": iso.inference.CenteredLogRatio().fit(OLD),
        "Arcsinh": iso.inference.Arcsinh().fit(OLD),
        "BatchRemover": iso.inference.BatchRemover(
            pd.Series(np.arange(50) // 25, COUNTS.index)
        ).fit(OLD),
        "CoreDetector": iso.inference.CoreDetector().fit(OLD),
        "CCA": iso.multiview.CCA().fit(halves(OLD)),
        "SparseCCA": iso.multiview.SparseCCA().fit(halves(OLD)),
        "CooperativeRegressor": iso.multiview.CooperativeRegressor(n_alphas=5).fit(
            halves(OLD), range(25)
        ),
        "CooperativeClassifier": iso.multiview.CooperativeClassifier(n_alphas=5).fit(
            halves(OLD), LABELS
        ),
        "MosaicFactors": iso.multiview.MosaicFactors(2).fit(halves(OLD)),
        "Simulator": iso.multiview.Simulator(2).fit(halves(OLD) | {"real": OLD.iloc[:, :2] / 7}),
        "StructuredRegression": iso.multiview.StructuredRegression().fit(
            OLD, range(25), iso.multiview.Structure(time=range(25))
        ),
        "TransferFunction": iso.dynamics.TransferFunction(model="boosted").fit(course(OLD)),
        "LesionSegmenter": iso.applications.brain.LesionSegmenter(n_estimators=3).fit(scan(0)),
        "LesionSegmenter-svm": iso.applications.brain.LesionSegmenter("texton", "svm").fit(scan(0)),
        "Mapper": iso.applications.earth.Mapper(
            iso.applications.earth.PixelForest(2).fit(*iso.datasets.glacier_scene(16)),
            {"radar": pd.Index(["VV", "VH"]), "optical": None},
            ["rock", "ice", "debris"],
            10.0,
        ),
        "Atlas": iso.pipeline.Atlas.from_result(
            iso.pipeline.run(cells, condition="condition", n_pca=4)
        ),
    } | (networks() if HAS_TORCH else {})


def networks():
    small = {"hidden_layer_sizes": (4,), "max_iter": 10}
    return {
        "GRAE": iso.neural.GRAE(n_pca=4, **small).fit(OLD),
        "SAUCIE": iso.neural.SAUCIE(**small).fit(OLD, batch=LABELS),
        "FusionSegmenter": iso.neural.FusionSegmenter(max_iter=1, batch_size=2, crop_size=32).fit(
            *iso.datasets.glacier_scene(16)
        ),
        "DeepCCA": iso.neural.DeepCCA(**small).fit(halves(named(curve(150, 12)))),
        "RandomizedNetworks": iso.neural.RandomizedNetworks(**small).fit(halves(OLD), LABELS),
    }


def apply(model):
    match type(model).__name__:
        case "LesionSegmenter":
            return model.segment(scan(1)).burden.to_numpy()
        case "Mapper":
            return apply(model.segmenter)
        case "FusionSegmenter" | "PixelForest":
            return model.predict_proba(
                {"radar": -NEW.to_numpy().reshape(2, -1, 6)}, check_units=False
            )[1]
        case "SAUCIE":
            return model.denoise(NEW, batch=["late"] * len(NEW)).to_numpy()
        case "DeepCCA":
            return model.transform(halves(NEW))["second"].to_numpy()
        case "RandomizedNetworks":
            return model.marker(halves(NEW)).to_numpy()
    if isinstance(model, iso.pipeline.Atlas):
        cells = iso.datasets.tree(len(NEW), 12)
        cells.X, cells.var_names = NEW.to_numpy(), NEW.columns
        return model.place(cells).obsm["X_phate"]
    if isinstance(model, iso.multiview.CCA | iso.multiview.SparseCCA):
        return model.transform(halves(NEW))["second"].to_numpy()
    if isinstance(model, iso.multiview.MosaicFactors):
        return model.impute({"first": halves(NEW)["first"]}).values["second"].to_numpy()
    if isinstance(model, iso.multiview.CooperativeRegressor | iso.multiview.CooperativeClassifier):
        return model.predict_views(halves(NEW)).to_numpy()
    if isinstance(model, iso.multiview.Simulator):
        return pd.concat(model.draw(4).views, axis=1).to_numpy()
    if isinstance(model, iso.dynamics.TransferFunction):
        return model.forecast(course(NEW), horizon=2).to_numpy()
    if isinstance(model, iso.DIG):
        return model.transform(COUNTS[1::2].iloc[:8, : model.n_features_in_])
    return np.asarray((getattr(model, "transform", None) or model.predict)(NEW))


def attributes(path):
    """The names in the state of each class in a file."""
    items = json.loads(zipfile.Path(path, "isotherm.json").read_text())["items"]
    states = (
        (name, items[parts[0]["item"]])
        for kind, name, *parts in filter(lambda x: x[0] == "object", items)
    )
    return {name: set(items[state[1]["item"]][1:]) for name, state in states}


@pytest.fixture(scope="module")
def fitted():
    return models()


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.isotherm")), ids=lambda path: path.stem)
def test_files_of_format_1_open_and_give_their_results(path, fitted, tmp_path):
    if path.stem not in fitted and not HAS_TORCH:
        pytest.skip("needs the neural extra")
    expected = json.loads((FORMAT_1 / "results.json").read_text())[path.stem]
    assert_allclose(apply(iso.load(path)), expected, rtol=1e-4, atol=1e-5)
    # A class whose state has changed needs a new format, and a migration in `load`.
    iso.save(iso.load(path), tmp_path / "old")
    iso.save(fitted[path.stem], tmp_path / "new")
    assert attributes(tmp_path / "old") == attributes(tmp_path / "new")


@pytest.fixture
def again(tmp_path):
    def again(model):
        iso.save(model, tmp_path / "model", overwrite=True)
        return iso.load(tmp_path / "model")

    return again


def test_other_methods_work_on_a_loaded_model(fitted, again):
    phate, meld, denoiser = (fitted[name] for name in ("PHATE", "MELD", "CountDenoiser"))
    assert_array_equal(again(phate).cluster(3), phate.cluster(3))
    assert_array_equal(again(phate).potential(), phate.potential())
    assert again(meld).sweep([5])[5].equals(meld.sweep([5])[5])
    assert again(denoiser).blend().equals(denoiser.blend())
    assert (again(phate.graph_).W != phate.graph_.W).nnz == 0


@pytest.mark.parametrize(
    "labels",
    [
        LABELS == "late",
        np.arange(25) % 3 / 2,
        pd.cut(np.arange(25), 3),
        pd.Categorical(LABELS, ["late", "early"], ordered=True),
        pd.array(np.arange(25) % 2, "Int64"),
        pd.to_datetime(["2024-01-01", "2025-01-01"]).repeat([10, 15]),
    ],
)
def test_labels_and_names_of_any_type(again, labels):
    table = OLD.set_axis(pd.MultiIndex.from_arrays([LABELS, range(25)], names=["half", "n"]))
    model = iso.MELD().fit(table, labels)
    pd.testing.assert_frame_equal(again(model).likelihoods_, model.likelihoods_, check_exact=True)


def test_classes_and_recordings_may_have_names_of_any_type(again):
    model = iso.RFPHATE(n_estimators=30).fit(OLD, pd.cut(np.arange(25), 3))
    assert_array_equal(again(model).predict(NEW), model.predict(NEW))
    day = pd.Timestamp("2024-05-01", tz="UTC")
    for name in (day, day.date(), day - day, Path("night.edf")):
        assert again(iso.DIG(window=5).fit({name: OLD})).windows_["recording"][0] == name


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_settings_of_any_type(again, make):
    model = iso.CountDenoiser(exclude={0, 3}, decay=np.float32(2), random_state=make(1))
    model.set_output(transform="pandas").fit(sparse.csr_matrix(OLD))
    loaded = again(model)
    assert loaded.fit_transform(OLD).equals(model.fit_transform(OLD))


def test_what_cannot_be_saved(tmp_path, fitted):
    path = tmp_path / "model"
    for model, error, message in (
        (iso.PHATE(), NotFittedError, "not fitted"),
        (PCA().fit(OLD), TypeError, "Only isotherm's own"),
        (iso.PHATE(knn_dist=lambda a, b: abs(a - b).sum()).fit(OLD), TypeError, "Name a metric"),
    ):
        with pytest.raises(error, match=message):
            iso.save(model, path)
    assert not list(tmp_path.iterdir())
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        iso.save(fitted["PHATE"], path)
    assert path.read_text() == "mine"


def rewritten(name, change):
    def damage(path):
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in (members | {name: change(members[name])}).items():
                archive.writestr(member, content)

    return damage


def flipped(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"NUMPY") + 130] ^= 1
    path.write_bytes(content)


def foreign(path):
    with path.open("wb") as file:
        np.savez(file, x=[1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), "is damaged, or is not a model"),
        (lambda path: path.write_bytes(pickle.dumps(1)), "is damaged, or is not a model"),
        (flipped, "is damaged.*CRC"),
        (foreign, "not a model that isotherm saved"),
        (
            rewritten("isotherm.json", lambda x: x.replace(b'"format": 1', b'"format": 9')),
            "format 9.*upgrade",
        ),
        (
            rewritten("isotherm.json", lambda x: x.replace(b'"Graph"', b'"os.system"')),
            "which this isotherm lacks",
        ),
        (
            rewritten(
                "0.npy",
                lambda x: x.replace(b"'shape': (", b"'shape': (9999999999,").replace(
                    b" " * 11, b"", 1
                ),
            ),
            "claims the shape",
        ),
    ],
)
def test_a_truncated_foreign_or_newer_file_is_named(tmp_path, fitted, damage, message):
    iso.save(fitted["PHATE"], path := tmp_path / "model")
    damage(path)
    with pytest.raises(ValueError, match=message):
        iso.load(path)
