"""`isotherm intervene`, on tables as people save them."""

import pandas as pd
import pytest

import isotherm as iso
from isotherm.cli import main
from isotherm.io._times import parse_times

COUNTS, SAMPLES, TRUTH = iso.datasets.microbiome(12, 30, n_times=16, share=0.3, strength=2)
PERIODS = SAMPLES[SAMPLES["diet"] > 0].groupby("subject")["time"].agg(start="min", end="max")
PERIODS = PERIODS.reset_index().assign(name="=fibre")


def run(folder, counts=COUNTS, samples=SAMPLES, periods=PERIODS, *options, **saving):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{name}.csv" for name in ("counts", "samples", "periods")]
    for path, table in zip(paths, (counts, samples, periods), strict=True):
        table.to_csv(path, index=table is not periods, **saving)
    return main(
        ["intervene", *map(str, paths), "-o", str(folder / "out"), "--horizon", "2", *options]
    )


def dated(days, form):
    return (pd.Timestamp("2024-02-20") + pd.to_timedelta(days, "D")).dt.strftime(form)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    assert run(folder) == 0
    return folder / "out"


def test_it_finds_what_the_diet_moved(clean):
    table = pd.read_csv(clean / "effects.csv").query("horizon == 1").set_index("feature")
    assert set(table["intervention"]) == {"'=fibre"}
    assert table["effect"].corr(TRUTH.loc[1]) > 0.85
    assert table["selected"][TRUTH.loc[1] != 0].mean() > 0.7
    assert iso.load(clean / "transfer.isotherm").step_ == 1
    assert (clean / "picture.png").stat().st_size > 20_000


def test_untidy_tables_give_the_same_result(clean, tmp_path):
    samples = pd.DataFrame(
        {"Mouse ID": SAMPLES["subject"], "Collection date": dated(SAMPLES["time"], "%d/%m/%Y")}
    )
    periods = {
        "Treatment": PERIODS["name"],
        "From": dated(PERIODS["start"], "%d %b %Y"),
        "To": dated(PERIODS["end"], "%Y-%m-%d"),
        "mouse": PERIODS["subject"].str.upper(),
    }
    assert run(tmp_path, COUNTS.T, samples[::-1], pd.DataFrame(periods), sep=";") == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(own / "effects.csv") for own in (clean, tmp_path / "out")), atol=1e-5
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": SAMPLES[1:]}, "'sample 0'"),
        ({"samples": SAMPLES.rename(columns={"time": "when"})}, "--time"),
        ({"periods": PERIODS.assign(end=0)}, "ends before it starts"),
        ({"periods": PERIODS.assign(start=100, end=105)}, "No sample falls during"),
        ({"periods": PERIODS.assign(subject="nobody")}, "periods and no samples: 'nobody'"),
        ({"periods": PERIODS.rename(columns={"subject": "who"})}, "If 'who'"),
        ({"periods": PERIODS.assign(start="1 May 2024")}, "mix numbers and dates"),
    ],
)
def test_faults_are_named(change, message, tmp_path, capsys):
    assert run(tmp_path, **change) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-03-04", "2024-03-25"],
        ["4/3/2024", "25/3/2024"],
        ["3/4/24", "3/25/24"],
        ["04.03.2024", "25.03.2024"],
        ["2024-03-04 00:00:00", "25/03/2024"],
        ["4th March 2024", "Mar 25, 2024"],
        ["4-Mar-24", "25-MAR-24"],
        ["20240304", "20240325"],
    ],
)
def test_dates_as_people_type_them(texts):
    assert parse_times([pd.Series(texts)])[0].tolist() == list(
        pd.to_datetime(["2024-03-04", "2024-03-25"])
    )


def test_counted_times():
    assert parse_times([pd.Series(["Day -2", "d3", "4.5", "7 days"])])[0].tolist() == [
        -2,
        3,
        4.5,
        7,
    ]
    assert parse_times([pd.Series(["4/3/2024"])], "day-first")[0][0].month == 3


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["4/3/2024", "5/3/2024"], "could come first"),
        (["25/3/2024", "3/25/2024"], "not all in one order"),
        (["Day 3", "week 2"], "different units"),
        (["3", "soon"], "'soon' is neither"),
        (["3 March", "4 March"], "not a whole date"),
        (["Mar 3", "Mar 4", "May 2"], "not a whole date"),
    ],
)
def test_unclear_times_are_named(texts, message):
    with pytest.raises(ValueError, match=message):
        parse_times([pd.Series(texts)])
