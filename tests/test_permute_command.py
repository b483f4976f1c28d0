import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import published
from scipy import stats

from isotherm.cli import main
from isotherm.inference import permutation_test

AFFINE = np.diag([-2.0, 2, 3, 1])
IS_DRUG = np.arange(16) % 2 == 1
MAPS = np.random.default_rng(0).normal(size=(16, 6, 7, 8)).astype(np.float32)
MAPS[IS_DRUG, 2, 3, 4] += 9
MAPS[:, 0], MAPS[3, 1, 1, 1], MAPS[4, 1, 1, 2] = 0, np.nan, 0
EXPECTED = stats.ttest_ind(MAPS[IS_DRUG, 2:], MAPS[~IS_DRUG, 2:]).statistic
ARMS, NUMBERS = np.where(IS_DRUG, "drug", "control"), np.arange(1, 17)


def save(values, path, affine=AFFINE):
    path.parent.mkdir(exist_ok=True, parents=True)
    nibabel.Nifti1Image(values, affine).to_filename(path)
    return path


@pytest.fixture
def maps(tmp_path):
    return [
        save(own, tmp_path / "maps" / f"sub-{i + 1}_con_0001.nii") for i, own in enumerate(MAPS)
    ]


@pytest.fixture
def permute(tmp_path, capsys):
    def permute(*arguments, table=None, sep=","):
        if table is not None:
            table.to_csv(tmp_path / "design.csv", index=False, sep=sep)
            arguments += ("--design", tmp_path / "design.csv", "--test", "arm")
        status = main(
            [
                "permute",
                *map(str, arguments),
                "-o",
                str(tmp_path / "out"),
                "--n-permutations",
                "199",
            ]
        )
        printed = capsys.readouterr()
        assert (tmp_path / "out").exists() == (not status)
        return printed.err or nibabel.load(tmp_path / "out" / "statistic.nii.gz").get_fdata()

    return permute


def test_the_command_finds_the_planted_voxel(maps, permute, tmp_path):
    statistic = permute(maps[0].parent, table=pd.DataFrame({"arm": ARMS}))
    assert_allclose(statistic[2:], EXPECTED, atol=1e-4)
    assert not statistic[1, 1, 1:3].any()
    pvalues = nibabel.load(tmp_path / "out" / "pvalue.nii.gz")
    assert_allclose(pvalues.affine, AFFINE)
    assert np.argwhere(pvalues.get_fdata() <= 0.05).tolist() == [[2, 3, 4]]
    assert pd.read_csv(tmp_path / "out" / "peaks.csv").iloc[:, :3].to_numpy().tolist() == [
        [-4, 6, 12]
    ]
    assert "2 voxels that some maps lack" in (tmp_path / "out" / "summary.txt").read_text()
    assert (tmp_path / "out" / "picture.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("title", "spelling", "sep"),
    [
        ("participant_id", "sub-{:02}", "\t"),
        ("Subject", "{}", ";"),
        *[(x, "{}.0", ",") for x in ("RID", "PTID", "Subject Number", "subject_no", "Nr")],
        ("what", "SUB-{}_con_0001.nii.gz", ","),
    ],
)
def test_rows_are_matched_by_name(maps, permute, title, spelling, sep):
    table = pd.DataFrame({title: map(spelling.format, NUMBERS), "Arm": ARMS}).sample(
        frac=1, random_state=0
    )
    table.loc[1, "Arm"] = "Drug"
    assert_allclose(permute(*maps, table=table, sep=sep)[2:], EXPECTED, atol=1e-4)


def test_pairs_are_found_by_subject_and_session(permute, tmp_path):
    table = pd.DataFrame({"subject": [f"p{i // 2}" for i in range(16)], "arm": ARMS})
    paths = [
        save(own, tmp_path.joinpath(*row, "map.nii.gz"))
        for own, row in zip(MAPS, table.to_numpy(), strict=True)
    ]
    expected = stats.ttest_rel(MAPS[IS_DRUG, 2:], MAPS[~IS_DRUG, 2:]).statistic
    assert_allclose(
        permute(*paths, "--blocks", "subject", table=table[::-1])[2:], expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("spelling", "visit"), [("{}", "session"), ("sub-{:02}", "session"), ("{}", "Visit")]
)
def test_numbers_find_their_folders(permute, tmp_path, spelling, visit):
    subjects, sessions = np.arange(16) // 2 + 1, IS_DRUG + 1
    paths = [
        save(own, tmp_path / f"sub-{i:02}" / f"ses-{j}" / "con.nii")
        for own, i, j in zip(MAPS, subjects, sessions, strict=True)
    ]
    columns = {"sex": 3 - sessions, visit: sessions, "subject": map(spelling.format, subjects)}
    table = pd.DataFrame(columns | {"arm": ARMS, "notes": None}).sample(frac=1, random_state=0)
    assert "'sub-01/ses-1/con.nii'" in permute(*paths, table=table.drop(0))
    assert "'subject'" in permute(*paths, table=table.assign(subject=subjects + 100))
    assert_allclose(permute(*paths, table=table)[2:], EXPECTED, atol=1e-4)


def test_numbers_under_any_title_match_unless_they_may_be_ranks(maps, permute, tmp_path):
    table = pd.DataFrame({"code": NUMBERS, "arm": ARMS})[::-1]
    assert "'code' may number the maps" in permute(*maps, table=table)
    paths = [own.rename(tmp_path / f"{101 + i}.nii") for i, own in enumerate(maps)]
    assert_allclose(
        permute(*paths, table=table.assign(code=table["code"] + 100))[2:], EXPECTED, atol=1e-4
    )


@pytest.mark.parametrize(("title", "options"), [("site", ()), ("room", ("--labels", "room"))])
def test_codes_are_labels(maps, permute, title, options):
    codes = np.arange(16) % 3
    found = permute(
        *maps, "--covariates", title, *options, table=pd.DataFrame({"arm": ARMS, title: codes})
    )
    expected = permutation_test(MAPS[:, 2:].reshape(16, -1), IS_DRUG, covariates=codes.astype(str))
    assert_allclose(found[2:].ravel(), expected.statistic, atol=1e-4)


def test_stray_maps_and_cells_are_named(maps, permute):
    table = pd.DataFrame({"arm": ARMS, "age": [*NUMBERS[1:] // 3, ">89"]})
    assert "'>89' at 'sub-16_con_0001.nii" in permute(*maps, "--covariates", "age", table=table)
    for values, fault in [
        (0 * MAPS[0], "empty"),
        (MAPS[0] * (np.arange(8) < 2), "cropped"),
        (MAPS[0] != 0, "masks"),
    ]:
        message = permute(save(values.astype(np.float32), maps[0].with_name("odd.nii")).parent)
        assert fault in message
        assert message.strip().endswith(": 'odd.nii'.")


def test_zeros_that_are_values_are_reported(permute, tmp_path):
    lesions = (MAPS > 0.5).astype(np.uint8)
    lesions[0] = 0
    assert permute(save(np.moveaxis(lesions, 0, 3), tmp_path / "all.nii")).any()
    summary = (tmp_path / "out" / "summary.txt").read_text()
    assert "16 maps were read" in summary
    assert "Zeros were taken as values" in summary


def test_one_file_and_a_mask(permute, tmp_path):
    mask = save(
        (np.indices(MAPS.shape[1:])[0] > 3).astype(np.uint8), tmp_path / "maps" / "mask.nii"
    )
    save(np.moveaxis(MAPS, 0, 3), tmp_path / "maps" / "all.nii")
    statistic = permute(mask.parent, "--mask", mask)
    assert_allclose(statistic[4:], stats.ttest_1samp(MAPS[:, 4:], 0).statistic, atol=1e-4)
    assert not statistic[:4].any()


def test_faults_name_their_cause(maps, permute, tmp_path):
    table = pd.DataFrame({"subject": [f"sub-{i}" for i in NUMBERS], "arm": ARMS, "site": ARMS})
    assert "'sub-16_con_0001.nii'" in permute(*maps, table=table[:-1])
    assert "no row of their own" in permute(*maps, table=pd.concat([table, table[:1]]))
    assert "does not name the maps" in permute(
        *maps, table=table.assign(subject="x" + table["subject"])
    )
    assert "10 comes before 2" in permute(*sorted(maps), table=table[["arm"]])
    assert "15 rows for 16" in permute(*maps, table=table[["arm"]][1:])
    assert "confounded" in permute(*maps, "--covariates", "site", table=table)
    assert "Did you mean 'site'" in permute(*maps, "--covariates", "sites", table=table)
    assert "given twice" in permute(*maps, maps[0])
    assert "different grid" in permute(*maps, save(MAPS[0, 1:], tmp_path / "small.nii"))
    assert "elsewhere in space" in permute(*maps, save(MAPS[0], tmp_path / "moved.nii", np.eye(4)))
    maps[0].write_bytes(maps[0].read_bytes()[:500])
    assert f"{maps[0]} is damaged" in permute(*maps)


def test_the_reappraisal_maps(permute):
    folder = published("neuroimaging/wager2008")
    values = np.array([nibabel.load(path).get_fdata() for path in sorted(folder.glob("*.gz"))])
    tested = (found := permute(folder)) != 0
    assert tested.sum() > 30_000
    assert_allclose(found[tested], stats.ttest_1samp(values[:, tested], 0).statistic, atol=1e-4)
