import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats
from scipy.spatial.distance import cdist
from scipy.special import digamma, expit, logsumexp
from sklearn.metrics import mutual_info_score

import isotherm as iso
from isotherm.information import (
    bayes_error,
    divergence,
    entropy,
    intrinsic_dimension,
    local_dimension,
    mutual_information,
    two_sample_test,
)
from isotherm.information._ensemble import ensemble
from isotherm.information._mutual import kraskov
from isotherm.information._near import log_kernel_density


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def cube(seed, center):
    sd = 0.1**0.5
    return stats.truncnorm(-center / sd, (1 - center) / sd, center, sd).rvs((1000, 5), seed)


def rolled(points):
    """A flat sheet, bent in four dimensions without stretching."""
    return np.column_stack([np.cos(points), np.sin(points)])


X, Y = normal(0, 2, 1500, 2)
Y = Y + np.array([1, 0])


def test_the_ensembles_weights():
    recipe = ensemble(1000, 5)
    assert (recipe.scales[0], recipe.scales[-1], len(recipe.scales)) == (9, 95, 50)
    found = recipe.weights.sum(), np.linalg.norm(recipe.weights), *recipe.weights[[0, -1]]
    assert_allclose(found, [1, 2.935, 1.615, 0.458], atol=1e-3)


@pytest.mark.parametrize("width", [2, 9])
def test_one_k_follows_its_formula(width):
    a, b = normal(1, 2, 300, width)
    rho, nu = np.sort(cdist(a, a))[:, 4], np.sort(cdist(a, b))[:, 3]
    expected = np.mean(width * np.log(nu / rho)) + np.log(300 / 299)
    assert divergence(a, b, k=4, standardize=False, dimension=width).raw == pytest.approx(
        expected, abs=1e-6
    )


def test_kernel_sums_and_box_counts_are_the_obvious_ones():
    a, widths = normal(2, 200, 3), np.array([0.5, 1.0])
    squares = cdist(a, a, "sqeuclidean") + np.diag(np.full(200, np.inf))
    expected = logsumexp(-squares[..., None] / 2 / widths**2, axis=1) - np.log(
        199 * (2 * np.pi * widths**2) ** 1.5
    )
    assert_allclose(log_kernel_density(a, a, widths, "gaussian", is_own=True), expected, atol=0.02)
    ks, apart = np.array([1, 4, 9]), [cdist(x, x, "chebyshev") for x in (a[:, :2], a[:, 2:])]
    radii = np.sort(np.maximum(*apart))[:, ks]
    margins = sum(digamma((x[..., None] < radii[:, None]).sum(axis=1)).mean(axis=0) for x in apart)
    assert_allclose(kraskov(a[:, :2], a[:, 2:], ks), digamma(ks) + digamma(200) - margins)


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda s: (normal(s, 1000, 5), 2**0.5 * normal(s + 99, 1000, 5)), 0.483),
        (lambda s: (cube(s, 0.3), cube(s + 99, 0.7)), 2.294),
    ],
    ids=["wider", "cube"],
)
def test_the_ensemble_beats_one_k(draw, truth):
    errors = [[divergence(*draw(s), k=k).raw - truth for k in (None, 5)] for s in range(20)]
    ours, plain = np.sqrt(np.mean(np.square(errors), axis=0))
    assert ours < 0.7 * plain


def test_the_default_leaves_the_ensemble_where_it_loses():
    alike = [divergence(*normal(s, 2, 1000, 5)) for s in range(10)]
    assert np.sqrt(np.mean([x.raw**2 for x in alike])) < 0.04
    assert divergence(X[:, 0], Y[:, 0]).method == divergence(X[:50], Y[:50]).method == "knn"
    assert divergence(X, Y).method == entropy(cube(0, 0.3)).method == "ensemble"


def posterior_mean(function, gap):
    def density(x):
        return (
            (stats.norm.pdf(x) + stats.norm.pdf(x - gap)) / 2 * function(expit(gap * (x - gap / 2)))
        )

    return integrate.quad(density, -9, 12, points=[gap / 2])[0]


@pytest.mark.parametrize(
    ("settings", "truth", "slack"),
    [
        ({}, 0.5, 0.06),
        ({"kind": "renyi", "alpha": 0.8}, 0.4, 0.05),
        ({"kind": "renyi", "alpha": 1}, 0.5, 0.06),
        ({"kind": "bhattacharyya"}, 0.125, 0.02),
        ({"kind": "hellinger"}, 1 - np.exp(-0.125), 0.02),
        ({"kind": lambda t: np.abs(t - 1) / 2}, 2 * stats.norm.cdf(0.5) - 1, 0.05),
        *(
            (
                {"kind": "henze-penrose", "method": x},
                posterior_mean(lambda e: (2 * e - 1) ** 2, 1),
                0.025,
            )
            for x in ("auto", "knn", "tree")
        ),
        *(
            ({"method": x, "kernel": y}, 0.5, 0.12)
            for x in ("odin1", "odin2")
            for y in ("gaussian", "uniform")
        ),
    ],
)
def test_every_kind_and_method_nears_its_closed_form(settings, truth, slack):
    pairs = (normal(s, 2, 1500, 2) for s in range(4))
    assert np.mean(
        [divergence(a, b + np.array([1, 0]), **settings).value for a, b in pairs]
    ) == pytest.approx(truth, abs=slack)


def test_no_common_shift_turn_or_unit_matters():
    expected, mixing = divergence(X, Y).raw, normal(3, 2, 2) * [1e-4, 50]
    assert divergence(X @ mixing + 7, Y @ mixing + 7).raw == pytest.approx(expected, abs=1e-5)
    padded = (np.column_stack([x, np.full(len(x), 3), x @ [1, 2]]) for x in (X, Y))
    assert divergence(*padded).raw == pytest.approx(expected, abs=1e-5)
    named = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(Y, columns=["a", "b"])[["b", "a"]]
    assert divergence(*named).raw == divergence(sparse.csr_array(X), Y).raw == expected
    assert entropy(3 * X).value == pytest.approx(entropy(X).value + 2 * np.log(3), abs=1e-5)


def zeroed(points, seed):
    return points * (np.random.default_rng(seed).random((len(points), 1)) < 0.5)


@pytest.mark.parametrize(
    ("a", "b", "truth"),
    [
        (X.repeat(3, axis=0), Y, 0.5),
        (X.round(1), Y.round(1), 0.5),
        (zeroed(X, 1), zeroed(Y, 2), 0.25),
        (rolled(X / 2), rolled(Y / 2), 0.5),
        (X[:300], normal(5, 30_000, 2) + np.array([1, 0]), 0.5),
        (normal(5, 30_000, 2), Y[:300], 0.5),
        (X[:, 0] > 0, Y[:, 0] > 0, stats.entropy([0.5, 0.5], stats.norm.cdf([-1, 1]))),
        (X, X, 0),
    ],
    ids=["copies", "rounded", "zeros", "surface", "few", "many", "binary", "itself"],
)
def test_awkward_samples_get_the_right_divergence(a, b, truth):
    assert divergence(a, b).value == pytest.approx(truth, abs=0.12)


def test_intervals_cover_and_are_not_loose():
    found = [
        divergence(normal(s, 300, 2), normal(s + 999, 300, 2) + np.array([1, 0]), "hellinger")
        for s in range(50)
    ]
    lows, highs = np.transpose([x.interval for x in found])
    assert np.mean((lows < 1 - np.exp(-0.125)) & (1 - np.exp(-0.125) < highs)) >= 0.9
    assert 0.7 < np.mean([x.se for x in found]) / np.std([x.raw for x in found]) < 1.5
    assert found[0].interval_at(0.5)[1] < highs[0]
    assert "95% interval" in repr(found[0])


def patients(seed, shift=0):
    groups = np.arange(240) // 30
    return normal(seed, 240, 2) + normal(seed + 1000, 8, 2)[groups] + shift, groups


def test_groups_widen_the_interval_and_tame_the_test():
    pvalues = []
    for seed in range(100):
        (a, groups), (b, _) = patients(2 * seed), patients(2 * seed + 1)
        designs = None, (groups, groups + 8), (groups, groups)
        pvalues.append([two_sample_test(a, b, groups=x, n_permutations=99).pvalue for x in designs])
    by_rows, *by_groups = np.mean(np.array(pvalues) <= 0.05, axis=0)
    assert by_rows > 0.8
    assert max(by_groups) <= 0.1
    grouped = divergence(a, b + 3, "henze-penrose", groups=(groups, groups + 8))
    assert grouped.pvalue < 0.01
    assert grouped.se > 1.5 * divergence(a, b + 3, "henze-penrose").se


@pytest.mark.parametrize(
    "spoil", [np.asarray, np.rint, lambda x: x.repeat(2, axis=0)], ids=["plain", "ties", "copies"]
)
def test_the_two_sample_test_is_uniform_under_the_null(spoil):
    pvalues = [
        two_sample_test(
            spoil(normal(s, 40, 3)),
            spoil(normal(s + 999, 90, 3)),
            n_permutations=99,
            random_state=s,
        ).pvalue
        for s in range(300)
    ]
    assert 0.02 <= np.mean(np.array(pvalues) <= 0.05) <= 0.08
    assert np.mean(pvalues) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("alpha", [0.7, 1, 2])
@pytest.mark.parametrize("method", ["auto", "ensemble", "odin2"])
def test_the_entropy_of_a_gaussian(alpha, method):
    truth = np.log(2 * np.pi) + (1 if alpha == 1 else np.log(alpha) / (alpha - 1))
    assert entropy(X, alpha=alpha, method=method, kernel="uniform").value == pytest.approx(
        truth, abs=0.12
    )


def test_the_entropy_of_awkward_samples():
    truth = np.log(2 * np.pi * np.e)
    for points in (X.round(1), X.repeat(2, axis=0)):
        assert entropy(points).value == pytest.approx(truth, abs=0.08)
    assert entropy(rolled(X / 2), dimension=2).value == pytest.approx(truth - np.log(4), abs=0.08)
    assert entropy([0, 0, 1, 2], method="discrete").value == pytest.approx(1.5 * np.log(2))
    low, high = entropy(X).interval
    assert low < truth < high < low + 0.3


@pytest.mark.parametrize(("widths", "rho"), [((1, 1), 0), ((1, 1), 0.9), ((3, 2), 0.6)])
def test_the_information_of_gaussians(widths, rho):
    x = normal(0, 3000, widths[0])
    y = rho * x[:, : widths[1]] + (1 - rho**2) ** 0.5 * normal(1, 3000, widths[1])
    found = mutual_information(x, y).raw
    assert found == pytest.approx(-widths[1] * np.log(1 - rho**2) / 2, abs=0.06)
    assert mutual_information(np.exp(9 * x), y**3).raw == found


LABEL = np.arange(3000) % 2
SIGNAL = normal(0, 3000, 2) + [2, 0] * LABEL[:, None]
INFORMATION = np.log(2) - posterior_mean(lambda e: stats.entropy([e, 1 - e]), 2)


@pytest.mark.parametrize(
    ("x", "settings", "share"),
    [
        (SIGNAL[:, 0], {}, 1),
        (SIGNAL, {}, 1),
        (SIGNAL[:, 0], {"k": 5}, 1),
        (SIGNAL[:, 0], {"method": "odin2"}, 1),
        (SIGNAL[:, 0].round(1), {}, 1),
        (zeroed(SIGNAL, 3)[:, 0], {}, 0.5),
        (zeroed(SIGNAL, 3), {}, 0.5),
        (SIGNAL[:, 1], {}, 0),
        (np.ones(3000), {}, 0),
    ],
)
def test_the_information_about_a_label(x, settings, share):
    names = np.array(["a", "b"])[LABEL]
    found = mutual_information(x, names, **settings).value
    assert found == pytest.approx(share * INFORMATION, abs=0.035)
    assert mutual_information(names, x, **settings).value == pytest.approx(found)


def test_labels_are_counted_and_rows_are_matched_by_name():
    a, b = pd.Series(np.digitize(SIGNAL[:, 0], [0, 1, 2])), pd.Series(LABEL == 1)
    assert mutual_information(a, b[::-1]).value == pytest.approx(mutual_info_score(a, b), abs=0.002)


def test_zero_inflated_pairs_and_generalised_information():
    x, y = X[:, 0], 0.8 * X[:, 0] + 0.6 * X[:, 1]
    found = mutual_information(*zeroed(np.column_stack([x, y]), 0).T).value
    assert found == pytest.approx(np.log(2) - np.log(0.36) / 4, abs=0.07)
    truth = np.log((1 - 0.64 / 4) / 0.6) / 2
    assert mutual_information(x, y, "bhattacharyya", method="odin2").value == pytest.approx(
        truth, abs=0.02
    )


def test_the_information_test_is_uniform_and_follows_groups():
    pvalues = [
        mutual_information(normal(s, 60), np.arange(60) % 3, random_state=s).pvalue
        for s in range(150)
    ]
    assert 0.01 <= np.mean(np.array(pvalues) <= 0.05) <= 0.09
    assert np.mean(pvalues) == pytest.approx(0.5, abs=0.07)
    points, groups = patients(0)
    quirks = points[:, 0] + 9 * normal(1, 8)[groups]
    assert mutual_information(quirks, groups % 2).pvalue == 0.001
    assert mutual_information(quirks, groups % 2, groups=groups).pvalue > 0.05
    confounded = points[:, 1] + 9 * normal(1, 8)[groups]
    assert mutual_information(quirks, confounded, groups=groups).pvalue > 0.05
    found = mutual_information(SIGNAL[:, 0], LABEL)
    assert found.interval[0] < INFORMATION < found.interval[1] < found.interval[0] + 0.08


@pytest.mark.parametrize(("gap", "error", "u"), [(2.563, 0.1, 0.7089), (1.118, 0.2881, 0.2447)])
def test_bayes_error_is_bounded_and_estimated(gap, error, u):
    assert posterior_mean(lambda e: (2 * e - 1) ** 2, gap) == pytest.approx(u, abs=1e-4)
    y = LABEL[:2000]
    found = pd.DataFrame(
        vars(bayes_error(normal(s, 2000, 5) + gap / 5**0.5 * y[:, None], y)) for s in range(20)
    )
    assert ((found["lower"] < error) & (error < found["upper"])).mean() >= 0.95
    assert (found["upper"] - found["lower"]).mean() < 1.5 * (u**0.5 - u) / 2
    assert np.sqrt(np.mean((found["value"] - error) ** 2)) < 0.02


@pytest.mark.parametrize(
    ("bounds", "ends"),
    [
        ("bhattacharyya", (0.051, 0.22)),
        ("chernoff", (0.051, 0.22)),
        ("soft-minimum", (0.0977, 0.0977 + np.log(2) / 10)),
    ],
)
def test_other_bounds_near_their_exact_values(bounds, ends):
    y = np.arange(8000) % 2
    found = bayes_error(normal(0, 8000, 2) + [2.563, 0] * y[:, None], y, bounds=bounds)
    assert_allclose([found.lower, found.upper], ends, atol=0.02)


def test_bayes_error_with_unequal_many_discrete_or_grouped_classes():
    rare, three = 1 * (np.arange(4000) % 10 == 0), np.arange(3000) % 3
    cut = 1 + np.log(9) / 2
    cases = [
        (
            normal(0, 4000, 2) + [2, 0] * rare[:, None],
            rare,
            0.9 * stats.norm.sf(cut) + 0.1 * stats.norm.cdf(cut - 2),
        ),
        (normal(0, 3000, 2) + [2, 0] * three[:, None], three, 4 / 3 * stats.norm.sf(1)),
        (SIGNAL[:, 0] > 1, LABEL, stats.norm.sf(1)),
        (SIGNAL[:1000].repeat(3, axis=0), LABEL[:1000].repeat(3), stats.norm.sf(1)),
    ]
    for points, y, truth in cases:
        found = bayes_error(points, y)
        assert found.lower - 0.01 < truth < found.upper  # a binary feature attains the lower bound
        assert found.value == pytest.approx(truth, abs=0.025)
    groups = np.arange(1200) // 20
    quirks = normal(0, 1200, 5) + 9 * normal(1, 60, 5)[groups]
    assert (
        bayes_error(quirks, groups % 2).upper
        < 0.05
        < 0.3
        < bayes_error(quirks, groups % 2, groups=groups).value
    )


def test_bayes_error_is_neither_lost_nor_invented_in_many_columns():
    y, truth = np.arange(200) % 2, stats.norm.sf(1.5)
    for seed in range(5):
        noise = normal(seed, 200, 60)
        found = bayes_error(noise + 3 / 60**0.5 * y[:, None], y)
        assert found.lower < truth + 0.01
        assert truth / 2 < found.value <= found.upper
        assert bayes_error(noise, y).value > 0.38


def test_the_two_sample_test_sees_a_faint_shift_or_spread():
    a, b = normal(0, 2, 400, 20)
    assert two_sample_test(a, b + 0.12).pvalue < 0.01
    assert two_sample_test(a, b * 1.1).pvalue < 0.01


@pytest.mark.parametrize("method", ["mle", "graph", "linear"])
@pytest.mark.parametrize("size", [2, 5])
def test_the_dimension_of_a_plane(method, size):
    points = normal(0, 2000, size) @ np.linalg.qr(normal(1, 12, size))[0].T
    assert intrinsic_dimension(points.repeat(2, axis=0), method=method).value == pytest.approx(
        size, abs=0.35
    )


@pytest.mark.parametrize("method", ["mle", "graph"])
def test_local_dimension_tells_a_line_from_a_sheet(method):
    points = np.random.default_rng(0).random((600, 3)) * np.repeat(
        [[1, 0, 0], [1, 1, 0]], 300, axis=0
    )
    points[:300, 2] = 5
    assert_allclose(
        np.median(local_dimension(points, method=method).reshape(2, -1), axis=1), [1, 2], atol=0.2
    )


def test_the_dimension_of_a_bent_sheet_and_its_interval():
    found = intrinsic_dimension(rolled(X / 2))
    assert found.interval[0] - 0.05 < 2 < found.interval[1] + 0.05 < 2.2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: divergence(X, Y[:, 0]), "Y has 1 features"),
        (lambda: divergence(X, Y[:5]), "Y has 5 different rows"),
        (lambda: divergence(0 * X, 0 * Y), "constant"),
        (lambda: divergence(X, Y, "js"), "kind must be one of"),
        (lambda: divergence(X, Y, k=1500), "Lower k"),
        (lambda: divergence(X, Y, k=3, method="odin1"), "leave out k"),
        (lambda: divergence(X, Y, "renyi", alpha=3, k=2), "k above 2"),
        (lambda: divergence(X, Y, alpha=2), "cannot act"),
        (lambda: divergence(X, Y, groups=LABEL), "must be a pair"),
        (lambda: divergence(X, Y, groups=([0] * 1500, [1] * 1500)).se, "at least 2 groups"),
        (lambda: entropy(zeroed(X, 0)), "Column 0 is 0 in"),
        (lambda: entropy(X * [1, 0]), "Column 1 is 0 in 1,500"),
        (lambda: entropy(rolled(X / 2)), "pass dimension=2"),
        (lambda: mutual_information(X, LABEL), "3,000 rows, and must have 1,500"),
        (lambda: mutual_information(X, Y, "hellinger"), "odin1"),
        (lambda: bayes_error(X, X[:, 0]), "classes that repeat"),
        (lambda: bayes_error(X, np.arange(1500) % 3, bounds="chernoff"), "two classes"),
        (lambda: intrinsic_dimension(X[:9].repeat(9, axis=0)), "9 different rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_plot_shows_each_k_and_the_result():
    found = divergence(X, Y)
    each, final = iso.pl.ensemble(found).lines
    assert_allclose(each.get_xydata(), found.base[["scale", "estimate"]])
    assert final.get_ydata()[0] == pytest.approx(found.base["estimate"] @ found.base["weight"])
