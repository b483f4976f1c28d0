import numpy as np
import pytest
import torch
from torch.nn import functional

import isotherm as iso
from isotherm.neural import FusionSegmenter
from isotherm.neural._segformer import SIZES, Decoder, Stages
from isotherm.neural._segmenter import loss

QUICK = {"crop_size": 32, "batch_size": 8}
SCENE, LABELS = iso.datasets.glacier_scene(128)
NEW, TRUTH = iso.datasets.glacier_scene(96, random_state=1)


def mean_iou(model, scene):
    found = model.predict(scene)
    return np.mean(
        [
            ((found == k) & (k == TRUTH)).sum() / ((found == k) | (k == TRUTH)).sum()
            for k in range(3)
        ]
    )


def size_of(module):
    return sum(own.numel() for own in module.parameters())


def test_b0_has_the_published_size():
    with torch.device("meta"):
        encoder, decoder = Stages(3, SIZES["b0"], range(4)), Decoder(SIZES["b0"], 150)
    assert size_of(encoder) == 3_319_392
    assert size_of(encoder) + size_of(decoder) == 3_752_694


def test_folded_decoder_equals_the_plain_one():
    decoder, source = Decoder(SIZES["small"], 5), torch.Generator().manual_seed(0)
    sides = zip((16, 8, 4, 2), SIZES["small"].widths, strict=True)
    maps = [torch.randn(2, side, side, width, generator=source) for side, width in sides]
    enlarged = [
        functional.interpolate(layer(own).permute(0, 3, 1, 2), 16, mode="bilinear")
        for layer, own in zip(decoder.each, maps, strict=True)
    ]
    fused = decoder.fuse(torch.cat(enlarged, 1).permute(0, 2, 3, 1))
    plain = decoder.out(decoder.norm(fused).relu())
    torch.testing.assert_close(decoder(maps, None), plain, atol=1e-4, rtol=1e-4)


def test_loss_is_cross_entropy_plus_dice_of_the_labelled():
    scores = torch.randn(2, 4, 4, 3, generator=torch.Generator().manual_seed(0))
    codes = torch.tensor(np.random.default_rng(0).integers(-1, 3, (2, 4, 4)))
    known, truth = scores[codes >= 0], functional.one_hot(codes[codes >= 0], 3)
    shares = known.softmax(1)
    dice = (2 * (shares * truth).sum(0) + 1) / (shares.sum(0) + truth.sum(0) + 1)
    expected = functional.cross_entropy(known, codes[codes >= 0]) + 1 - dice.mean()
    torch.testing.assert_close(loss(scores, codes), expected)


def test_losing_a_modality_costs_little():
    both = FusionSegmenter(max_iter=220, learning_rate=0.01, **QUICK).fit(SCENE, LABELS)
    assert mean_iou(both, NEW) > 0.85
    for name in SCENE:
        alone = FusionSegmenter(max_iter=110, learning_rate=0.01, **QUICK)
        alone.fit({name: SCENE[name]}, LABELS)
        assert mean_iou(both, {name: NEW[name]}) > 0.9 * mean_iou(alone, {name: NEW[name]}) > 0.6


@pytest.mark.parametrize("fusion", ["early", "middle", "late"])
def test_absent_values_change_nothing(fusion, tmp_path):
    state = torch.get_rng_state()
    model = FusionSegmenter(fusion, max_iter=3, **QUICK).fit(SCENE, LABELS)
    assert torch.equal(state, torch.get_rng_state())
    scene = {name: own[:, :45, :20] for name, own in NEW.items()}
    cloud = np.broadcast_to(np.arange(45)[:, None] < 25, (4, 45, 20))

    def clouded(value):
        optical = np.ma.array(np.where(cloud, value, scene["optical"]), mask=cloud)
        return model.predict_proba(scene | {"optical": optical})

    np.testing.assert_array_equal(clouded(0.0), clouded(9.0))
    assert np.abs(clouded(0.0) - model.predict_proba(scene)).max() > 0.01
    np.testing.assert_allclose(clouded(0.0).sum(axis=0), 1, atol=1e-5)
    blank = model.predict_proba(scene | {"optical": np.full((4, 45, 20), np.nan)})
    np.testing.assert_array_equal(blank, model.predict_proba({"radar": scene["radar"]}))
    iso.save(model, tmp_path / "model")
    np.testing.assert_array_equal(
        iso.load(tmp_path / "model").predict_proba({"radar": scene["radar"]}), blank
    )


def test_a_seed_repeats():
    one, other = (FusionSegmenter(max_iter=2, **QUICK).fit(SCENE, LABELS) for _ in range(2))
    np.testing.assert_allclose(one.predict_proba(NEW), other.predict_proba(NEW), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fusion": "mid"}, "fusion must be one of"),
        ({"size": "b5"}, "size must be one of"),
        ({"crop_size": 50}, "multiple of 32"),
        ({"modality_dropout": 2}, "modality_dropout"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        FusionSegmenter(**settings).fit(SCENE, LABELS)
