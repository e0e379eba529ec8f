"""Pretrained encoders, with tiny untrained stand-ins in folders."""

import shutil

import numpy as np
import pytest
import torch

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features import embedded, encoders
from ruleout.errors import InputError, RuleOutWarning

transformers = pytest.importorskip("transformers", reason="the encoders extra isn't installed")
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}


def text_encoder(folder, words, seed=0):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    torch.manual_seed(seed)
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **SMALL))
    model.embeddings.word_embeddings.weight.data[:5] = 0
    model.embeddings.word_embeddings.weight.data *= 50
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def folder(texts, tmp_path):
    return text_encoder(tmp_path / "encoder", sorted(set(" ".join(texts[0]).split())))


def test_embeddings_are_made_once(texts, folder, monkeypatch):
    rows, truth, y = texts
    fitted = RuleOutClassifier("kernel", encoder=folder).fit(rows, y)
    monkeypatch.setattr(encoders.Encoder, "__call__", lambda *_: pytest.fail("embedded again"))
    assert np.mean(fitted.predict(rows) == truth) > 0.9


def test_the_file_records_which_encoder_it_needs(texts, folder, tmp_path):
    rows, _, y = texts
    fitted = RuleOutClassifier("kernel", encoder=folder).fit(rows, y)
    fitted.save(path := tmp_path / "model")
    expected = fitted.predict_proba(rows)
    moved = shutil.move(folder, tmp_path / "moved")
    encoders.load_encoder.cache_clear()
    with pytest.raises(InputError, match=r"Can't load the encoder .*encoder"):
        ruleout.load(path).predict(rows)
    np.testing.assert_array_equal(ruleout.load(path, encoder=moved).predict_proba(rows), expected)
    other = text_encoder(tmp_path / "other", ["card"], seed=1)
    with pytest.raises(InputError, match="aren't those of the encoder"):
        ruleout.load(path, encoder=other).predict(rows)


def test_class_names_alone_make_a_model(texts, folder):
    blank = ruleout.labels([None] * 300, classes=["card", "loan", "app"])
    fitted = RuleOutClassifier(encoder=folder).fit(texts[0], blank)
    assert fitted.predict(["my app", "the card", "why loan"]).tolist() == ["app", "card", "loan"]


def test_misleading_class_names_are_outweighed(texts, folder):
    rows, truth, _ = texts
    swapped = np.roll(truth, 1)
    fitted = RuleOutClassifier("linear", encoder=folder).fit(rows, ruleout.simulate(swapped))
    assert np.mean(fitted.predict(rows) == swapped) > 0.95


def test_an_image_encoder(pictures, tmp_path):
    images, truth, y = pictures
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=16, patch_size=8, **SMALL)
    transformers.ViTModel(config).save_pretrained(tmp_path)
    fitted = RuleOutClassifier("linear", encoder=tmp_path).fit(images, y)
    assert f"needs the encoder {tmp_path}" in fitted.summary_[0]
    assert "embeddings" in fitted.summary_[1]
    assert np.mean(fitted.predict(images) == truth) > 0.8


def test_pickled_weights_are_refused(texts, folder):
    (folder / "model.safetensors").unlink()
    torch.save({}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        RuleOutClassifier(encoder=folder).fit(texts[0], texts[2])


def test_auto_goes_on_without_an_encoder_that_is_out_of_reach(texts, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "TEXT_ENCODER", str(tmp_path))
    rows, truth, y = texts
    with pytest.warns(RuleOutWarning, match="trained without it"):
        fitted = RuleOutClassifier().fit(rows, y)
    assert np.mean(fitted.predict(rows) == truth) > 0.95
