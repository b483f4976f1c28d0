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
        ({"periods": PERIODS.assign(dose="high")}, "'high' in the column 'dose' of"),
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


MICE = pd.DataFrame(
    [(f"M{i}", day, "treated" if i < 2 else "control") for i in range(4) for day in range(5)],
    columns=["subject", "day", "group"],
).assign(sample=range(1, 21))
READS = pd.DataFrame({"a": range(101, 121), "b": 50, "c": 70}, range(1, 21))
SHUFFLED = MICE.sample(frac=1, random_state=0)
FOR_ALL = "name,start,end\nabx,1,2"


def read_tables(folder, periods=FOR_ALL, samples=MICE, counts=READS):
    paths = [folder / f"{name}.csv" for name in "csp"]
    counts.to_csv(paths[0])
    samples.to_csv(paths[1], index=False)
    paths[2].write_text(periods + "\n")
    return iso.io.read_study(*paths)[0]


def spells(tables):
    """Each treated subject's starts, ends and levels."""
    courses = iso.dynamics.TimeCourses.from_counts(**tables)
    pairs = zip(courses.subjects, courses.courses, strict=True)
    return {name: own.spells[:, 1:].tolist() for name, own in pairs if len(own.spells)}


@pytest.mark.parametrize(
    "counts",
    [
        READS,
        READS.rename_axis("sample"),
        READS.rename_axis("Sample number"),
        READS.T.rename_axis("taxon"),
        READS[::-1].T.rename_axis("taxon"),
        READS.set_axis([1, 2, 3], axis=1).T,
    ],
)
@pytest.mark.parametrize(("running", "title"), [("No", "sample"), ("ID", "SampleID"), ("No", "id")])
def test_numbered_samples_are_joined_by_name(counts, running, title, tmp_path):
    sheet = SHUFFLED.rename(columns={"sample": title})
    sheet.insert(0, running, range(1, 21))
    tables = read_tables(tmp_path, samples=sheet, counts=counts)
    rows = MICE.iloc[tables["counts"].iloc[:, 0].astype(int) - 101]
    assert tables["counts"].shape == (20, 3)
    assert tables["subjects"].tolist() == rows["subject"].tolist()
    assert tables["time"].tolist() == rows["day"].tolist()


@pytest.mark.parametrize(
    ("periods", "treated"),
    [
        ("name,start,end,group\nabx,1,2,Treated", "01"),
        ("name,start,end,group,subject\nabx,1,2,control,all", "23"),
        ("name,start,end,ID\nabx,1,2,m0\nabx,1,2,m3", "03"),
        ('name,start,end,mice\nabx,1,2,"M0, M1 and M2"', "012"),
        ("name,start,end,subject\nabx,1,2,M0 M2", "02"),
        ("name,start,end,subject\nabx,1,2,All", "0123"),
        ("No,name,start,end,notes,route\n1,abx,1,2,M0,oral", "0123"),
        ("name,Start (days),end_day\nabx,1,2", "0123"),
    ],
)
def test_who_was_treated(periods, treated, tmp_path):
    tables = read_tables(tmp_path, periods, MICE.rename(columns={"day": "Time (days)"}))
    assert spells(tables) == {f"M{i}": [[1, 2, 1]] for i in treated}


def test_a_treatment_among_the_samples_says_who_had_it(tmp_path):
    samples = MICE.assign(drug=["abx"] * 5 + ["none"] * 15)
    assert spells(read_tables(tmp_path, "drug,start,end\nabx,1,2", samples)) == {"M0": [[1, 2, 1]]}


def test_doses_and_open_ends(tmp_path):
    periods = "name,start,end,ID,Dose (mg)\nabx,1,2,M0,0\nabx,1,,M1,2.5 mg\ndiet,3,ongoing,,"
    found = spells(read_tables(tmp_path, periods))
    assert found == {name: [[3, 4, 1]] for name in ("M0", "M2", "M3")} | {
        "M1": [[1, 4, 2.5], [3, 4, 1]]
    }


@pytest.mark.parametrize("slip", ["M0.", "\uff2d0"])
def test_a_slip_in_typing_makes_no_new_subject(tmp_path, slip):
    samples, periods = MICE.copy(), f"name,start,end,subject\nabx,1,2,{slip}"
    samples.loc[2, "subject"] = slip
    tables = read_tables(tmp_path, periods, samples)
    assert tables["subjects"].nunique() == 4
    assert spells(tables) == {"M0": [[1, 2, 1]]}


def test_an_open_end_among_dates(tmp_path):
    samples = MICE.assign(day=dated(MICE["day"], "%Y-%m-%d"))
    tables = read_tables(tmp_path, "name,start,end\nabx,2024-02-21,", samples)
    assert tables["periods"]["end"].tolist() == [pd.Timestamp("2024-02-24")]


@pytest.mark.parametrize(
    ("periods", "samples", "message"),
    [
        ("ID,name,start,end\nM0,abx,1,2\n,diet,3,4\nM1,abx,2,2\n,diet,4,4", MICE, "same as above"),
        (
            FOR_ALL,
            SHUFFLED.rename(columns={"sample": "tube"}).assign(No=range(1, 21)),
            "'tube', 'No'",
        ),
        (
            FOR_ALL,
            SHUFFLED.replace({"sample": {7: 77}}).assign(No=range(1, 21)),
            "'sample' of .*'7'",
        ),
        ("name,start,end,arm\nabx,1,2,treated", MICE, "If 'arm' .* call it 'group'"),
        ("name,start,end,cohort\nabx,1,2,B", MICE, "If 'cohort'"),
        ("name,start,end,group\nabx,1,2,treatd", MICE, "'group' .*'treatd'"),
        ("name,start,end,ID\nabx,1,2,2", MICE.assign(subject=MICE.index // 5), "If 'ID'"),
        ("name,start,end,mg/kg\nabx,1,2,5\nabx,3,4,10", MICE, "holds doses"),
        ("name,start,end,given\nabx,1,2,no", MICE, "If 'given'"),
        ("name,start,end,duration\nabx,1,,2", MICE, "If 'duration'"),
        ("name,start,end,dose\nabx,1,2,5 mg\nabx,3,4,1 g", MICE, "several units"),
        ("name,start,end,dose\nabx,1,2,5\nabx,3,4,", MICE, "'abx' are blank"),
        (
            "name,start day,end day\nabx,1,2",
            MICE.rename(columns={"day": "week"}),
            "different units",
        ),
        ("name,start,end\nabx,week 1,week 2", MICE, "different units"),
    ],
)
def test_unclear_tables_are_refused(periods, samples, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_tables(tmp_path, periods, samples)


@pytest.mark.parametrize(
    ("title", "texts"),
    [("day", ["20.01", "08.02"]), ("day", ["1.20", "2.08"]), ("Date", ["20.1", "8.2"])],
)
def test_dates_without_a_year_are_no_decimals(title, texts):
    with pytest.raises(ValueError, match="without its year"):
        parse_times([pd.Series(texts, name=title)])


@pytest.mark.parametrize("texts", [["9.5", "10.5", "12.5"], ["0.25", "1.25"], ["1.05", "2.00"]])
def test_decimals_stay_numbers(texts):
    assert parse_times([pd.Series(texts, name="day")])[0].tolist() == list(map(float, texts))
