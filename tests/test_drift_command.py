import files
import flowio
import numpy as np
import pandas as pd
import pytest
import tifffile
from samples import published

import isotherm as iso
from isotherm.applications import cytometry
from isotherm.cli import main

KEYWORDS = {"$CYT": "Helios", "Operator's Note": "5$ / tube", "$BEGINSTEXT": 0}


def drift(*arguments):
    return main(["drift", *map(str, arguments)])


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("isotherm.pipeline._cytometry.write_figure", lambda _, path: path.touch())


@pytest.fixture(scope="module")
def table():
    run = iso.datasets.mass_cytometry(5000, 10, n_beads=600)
    events = run.to_df().assign(Time=1e5 * run.obs["time"], Event_length=30.5)
    return events.astype(np.float32).reset_index(drop=True)


@pytest.fixture(scope="module")
def raw(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("raw")
    files.fcs(folder / "a.fcs", table, keywords=KEYWORDS)
    dim = table * np.where(table.columns.str.endswith("Di"), 0.4, 1)
    files.fcs(folder / "b.FCS", dim, order="<", end_slip=1)
    return folder


def stored(path):
    return cytometry.read_events(path).counts


def test_files_lose_their_drift_share_a_level_and_keep_all_else(raw, table, tmp_path, capsys):
    assert drift(raw, "-o", tmp_path) == 0
    assert "5,600 events, 600 beads" in capsys.readouterr().out
    a, b = stored(tmp_path / "a.fcs"), stored(tmp_path / "b.FCS")
    np.testing.assert_allclose(a.sum(), b.sum(), rtol=0.02)
    before, after = (
        own["Ir191Di"][:1000].mean() / own["Ir191Di"][-1000:].mean() for own in (table, a)
    )
    assert before > 1.3
    assert after == pytest.approx(1, abs=0.06)
    old, new = (folder.joinpath("a.fcs").read_bytes() for folder in (raw, tmp_path))
    start = len(old) - 4 * table.size
    assert (len(new), new[:start]) == (len(old), old[:start])
    kept = np.frombuffer(new[start:], ">f4").reshape(table.shape)[:, -2:]
    np.testing.assert_array_equal(kept, table[["Time", "Event_length"]])
    assert pd.read_csv(tmp_path / "channels.csv").shape == (24, 6)
    assert (tmp_path / "picture.png").stat().st_size > 10_000


@pytest.mark.usefixtures("undrawn")
def test_a_baseline_file_sets_the_level_and_beads_can_go(raw, tmp_path):
    options = "--method", "beads", "--baseline", raw / "a.fcs", "--remove-beads", "--quiet"
    assert drift(raw / "b.FCS", "-o", tmp_path, *options) == 0
    assert len(iso.read(tmp_path / "b.FCS")) == 5000
    assert stored(tmp_path / "b.FCS")["Ce140Di"].max() < 50
    aim = cytometry.find_beads(stored(raw / "a.fcs")).counts.mean(axis=1).median()
    assert pd.read_csv(tmp_path / "beads.csv")["after"].median() == pytest.approx(aim, rel=0.03)


@pytest.mark.usefixtures("undrawn")
def test_files_without_beads_keep_their_levels(raw, table, tmp_path, capsys):
    cells = table[table["Ce140Di"] < 50]
    path = files.fcs(tmp_path / "cells.fcs", cells.drop(columns="Time"))
    assert drift(path, raw / "b.FCS", "--time", "order", "-o", tmp_path / "out") == 0
    assert "keep their own level: 'cells.fcs'" in capsys.readouterr().out
    gains = pd.read_csv(tmp_path / "out/gains.csv").groupby("file")["Ir191Di"]
    np.testing.assert_allclose(gains.mean()["cells.fcs"], 1, atol=0.05)


def test_dropping_events_keeps_offsets_and_later_segments(table, tmp_path):
    source, target = tmp_path / "in.fcs", tmp_path / "out.fcs"
    with source.open("wb") as file:
        flowio.create_fcs(file, table[:100].to_numpy().ravel().tolist(), list(table))
        file.write(b"<FCSHeaderSchema/>")
    events = cytometry.read_events(source)
    events.write(target, events.counts, drop=np.arange(100) >= 7)
    np.testing.assert_array_equal(flowio.FlowData(str(target)).as_array(), table[:7])
    assert target.read_bytes().index(b"<FCSH") == source.read_bytes().index(b"<FCSH")
    with pytest.raises(FileExistsError):
        events.write(source, events.counts)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x.drop(columns="Time"), [], "no Time channel"),
        (lambda x: x.rename(columns=lambda name: name.replace("Di", "-A")), [], "named for a mass"),
        (lambda x: x[x["Ce140Di"] < 50], ["--method", "beads"], "in.fcs: No beads were found"),
        (lambda x: x[x["Ce140Di"] < 50][:900], [], "takes 2,000 cells, and there are 900"),
        (lambda x: x, ["--beads", "140,209"], "bead mass 209"),
        (lambda x: x, ["--beads", "Ce"], "takes masses"),
        (lambda x: x, ["--time", "Tme"], "Did you mean 'Time'"),
        (lambda x: x, ["--slow"], "for images"),
    ],
)
def test_faults_are_named_and_nothing_is_written(table, tmp_path, capsys, change, options, message):
    assert drift(files.fcs(tmp_path / "in.fcs", change(table)), "-o", tmp_path / "out", *options)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_raw_files_are_never_replaced(raw, tmp_path, capsys):
    assert drift(raw, "-o", raw, "--overwrite")
    assert "holds the raw files" in capsys.readouterr().err
    assert drift(raw, raw / "a.fcs", "-o", tmp_path)
    assert "would be written as 'a.fcs'" in capsys.readouterr().err


@pytest.mark.usefixtures("undrawn")
def test_the_real_bead_series_is_flattened(tmp_path):
    paths = sorted(published("cytometry/finck2013_beads").glob("*_beads.fcs"))
    assert drift(*paths, "-o", tmp_path, "--quiet") == 0

    def spread(paths):
        thirds = [np.array_split(stored(path).to_numpy(), 3) for path in paths]
        medians = np.array([np.median(part, axis=0) for parts in thirds for part in parts])
        return medians.max(axis=0) / medians.min(axis=0)

    assert spread(paths).min() > 3.5
    assert spread(tmp_path / path.name for path in paths).mean() < 1.3  # as published


def raster(image):
    rows, columns = np.indices(image.shape[1:]).reshape(2, -1)
    return np.column_stack([columns, rows, 0 * rows, image.reshape(len(image), -1).T])


def write_mcd(path, image):
    """One region that was ablated, and one that was not."""

    def element(tag, **fields):
        return f"<{tag}>{''.join(f'<{k}>{v}</{k}>' for k, v in fields.items())}</{tag}>"

    data = raster(image).astype("<f4").tobytes()
    parts = [element("Slide", ID=0), element("Panorama", ID=1, SlideID=0, Type="Default")]
    channels = {"X": "X", "Y": "Y", "Z": "Z", "Er(170)": "CD3", "Ir(191)": "DNA"}
    for n, end in (1, len(data)), (2, 0):
        grid = {"MaxX": image.shape[2], "MaxY": image.shape[1], "ValueBytes": 4}
        span = {"DataStartOffset": 0, "DataEndOffset": end, "AblationDistanceBetweenShotsX": 2}
        parts.append(element("AcquisitionROI", ID=n, PanoramaID=1))
        parts.append(element("Acquisition", ID=n, AcquisitionROIID=n, **grid, **span))
        for place, (name, label) in enumerate(channels.items()):
            names = {"ChannelName": name, "ChannelLabel": label}
            parts.append(element("AcquisitionChannel", AcquisitionID=n, OrderNumber=place, **names))
    path.write_bytes(data + f"<MCDSchema>{''.join(parts)}</MCDSchema>".encode("utf-16-le"))


def test_images_of_every_format_are_corrected_alike(tmp_path):
    image, truth = iso.datasets.mass_image(128, 2, stripes=0.3)
    image, names = image[:, :96], ["CD3(Er170)", "DNA(Ir191)"]
    image[1, 20, 30] = 5000
    write_mcd(tmp_path / "slide.mcd", image)
    header = [
        "Start_push",
        "End_push",
        "Pushes_duration",
        "X",
        "Y",
        "Z",
        "CD3(Er170Di)",
        "DNA(Ir191Di)",
    ]
    lines = pd.DataFrame(np.pad(raster(image), [(0, 0), (3, 0)]), columns=header)
    lines.to_csv(tmp_path / "roi.txt", sep="\t", index=False)
    stack = image.astype(np.uint16)
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, metadata={"Labels": names})
    assert drift(*tmp_path.iterdir(), "-o", tmp_path / "out", "--quiet") == 0
    scans = [cytometry.list_scans(path)[0] for path in sorted(tmp_path.glob("out/*.tif*"))]
    assert [own.name for own in scans] == ["roi.ome.tiff", "slide_001.ome.tiff", "stack.tif"]
    for scan in scans:
        assert scan.channels == names
        np.testing.assert_array_equal(scan.read(), scans[0].read())
    assert 'PhysicalSizeX="2.0"' in tifffile.tiffcomment(scans[1].path)
    removed = np.log(image[0].sum(axis=1) / scans[0].read()[0].sum(axis=1))
    assert np.std(removed - truth[:96]) < 0.6 * truth.std()
    assert scans[0].read().max() < 1000
    assert len(pd.read_csv(tmp_path / "out/hot_pixels.csv").query("value == 5000")) == 3


def test_files_that_hold_no_stack_of_counts_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "photo.tif", np.zeros((9, 9, 3), np.uint8))
    tifffile.imwrite(tmp_path / "film.tif", np.zeros((2, 5, 9, 9), np.float32), imagej=True)
    (tmp_path / "notes.txt").write_text("Slide 4\n")
    for name, message in ("photo.tif", "colour"), ("film.tif", "several"), ("notes.txt", "is not"):
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            cytometry.list_scans(tmp_path / name)
