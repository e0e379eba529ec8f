"""Pretrained encoders, with tiny untrained stand-ins in folders."""

import json
import shutil

import numpy as np
import pytest
import torch

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features import embedded, embedding_cache, encoders
from ruleout._features.columns import Columns
from ruleout._features.images import Pixels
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


def vectors(folder, texts=None, images=None):
    """The block that a fit would make of these, and its features."""
    columns = Columns(np.empty((len(texts or images), 0)), device="cpu")
    if texts:
        columns.texts.append(np.array(texts, dtype=object))
    else:
        columns.images.append(np.stack(images))
    pixels = [Pixels(0, [3, 16, 16], 0.0, 255.0)] * (not texts)
    (block,) = embedded.embedded_blocks(columns, pixels, str(folder))
    return block, block(columns)


def unit(rows):
    return torch.nn.functional.normalize(rows, dim=1).detach().numpy()


def write_settings(folder, pooling, **settings):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    encoders.load_encoder.cache_clear()


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setattr(encoders, "half_precision", lambda device: False)
    monkeypatch.setattr(embedded, "remember", lambda *_: None)
    monkeypatch.setattr(embedded, "recall", lambda *_: {})


def test_a_folder_without_a_tokenizer_is_refused(folder):
    (folder / "vocab.txt").unlink()
    with pytest.raises(InputError, match="tokenizer"):
        vectors(folder, ["my card"])


def test_the_cache_tells_tokenizers_and_poolings_apart(tmp_path):
    first, second = (text_encoder(tmp_path / "".join(words), words) for words in ("ab", "ba"))
    a, b = vectors(first, ["a", "b"])[1]
    np.testing.assert_allclose(vectors(second, ["a", "b"])[1], [b, a], atol=1e-6)
    write_settings(first, {"pooling_mode": "cls"})
    assert np.abs(vectors(first, ["a"])[1] - a).max() > 0.05


def test_a_model_outlives_a_library_that_lays_the_weights_out_anew(texts, folder, monkeypatch):
    rows, _, y = texts
    fitted = RuleOutClassifier("linear", encoder=folder).fit(rows, y)
    expected, before = fitted.predict_proba(rows), encoders.load_encoder(str(folder), "auto")
    encoders.load_encoder.cache_clear()
    listed = transformers.BertModel.parameters
    monkeypatch.setattr(transformers.BertModel, "parameters", lambda it: reversed([*listed(it)]))
    np.testing.assert_allclose(fitted.predict_proba(rows), expected, atol=1e-6)
    assert encoders.load_encoder(str(folder), "auto").fingerprint != before.fingerprint


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda z: z[0]),
        ({"pooling_mode": "lasttoken"}, lambda z: z[-1]),
        ({"pooling_mode": "weightedmean"}, lambda z: torch.arange(1.0, len(z) + 1) @ z),
        ({"pooling_mode": ["max", "mean"]}, lambda z: torch.cat([z.amax(0), z.mean(0)])),
    ],
)
def test_an_encoders_own_pooling_and_prompt_hold(tmp_path, exact, settings, pool):
    folder = text_encoder(tmp_path / "own", ["topic", "card", "loan"])
    write_settings(folder, settings, prompts={"sort": "topic "}, default_prompt_name="sort")
    model = transformers.BertModel.from_pretrained(folder)
    alone = [model(torch.tensor([ids]))[0][0] for ids in ([2, 5, 6, 3], [2, 5, 7, 7, 6, 3])]
    found = vectors(folder, ["card", "loan loan card"])[1]
    np.testing.assert_allclose(found, unit(torch.stack([*map(pool, alone)])), atol=1e-5)


def test_e5_is_asked_as_its_makers_say(tmp_path):
    names = ("e5-small-v2", "multilingual-e5-base", "multilingual-e5-large-instruct", "be5-base")
    found = [vectors(text_encoder(tmp_path / name, ["a"]), ["a"])[0].prompt for name in names]
    assert found == ["query: ", "query: ", "", ""]


def test_an_older_model_keeps_its_pooling(tmp_path, exact):
    folder = text_encoder(tmp_path / "own", ["card"])
    block, mean = vectors(folder, ["card"])
    write_settings(folder, {"pooling_mode": "cls"}, prompts={"query": "query: "})
    older = embedded.Embedded(block.name, block.fingerprint, 0, None)
    np.testing.assert_allclose(older.of(["card"], Columns(np.empty((1, 0)))), mean, atol=1e-6)


def test_t5_is_read_by_its_encoder(tmp_path, exact):
    words = transformers.BertTokenizer.from_pretrained(
        text_encoder(tmp_path / "bert", ["card"]), model_input_names=["input_ids", "attention_mask"]
    )
    words.save_pretrained(folder := tmp_path / "t5")
    config = transformers.T5Config(vocab_size=6, d_model=16, d_kv=4, d_ff=8, num_layers=1)
    config.tokenizer_class = "BertTokenizer"
    (model := transformers.T5ForConditionalGeneration(config).eval()).save_pretrained(folder)
    expected = model.encoder(torch.tensor([[2, 5, 3]]))[0].mean(1)
    np.testing.assert_allclose(vectors(folder, ["card"])[1], unit(expected), atol=1e-5)


def test_swin_is_pooled_over_all_its_patches(tmp_path, exact):
    config = transformers.SwinConfig(
        image_size=16, embed_dim=8, depths=[1], num_heads=[2], window_size=2
    )
    (model := transformers.SwinModel(config).eval()).save_pretrained(tmp_path)
    colours = {"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(colours))
    image = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    expected = model(torch.tensor(image).permute(2, 0, 1)[None] / 255)[0].mean(1)
    np.testing.assert_allclose(vectors(tmp_path, images=[image])[1], unit(expected), atol=1e-5)


def test_encoders_that_give_no_steady_vector_are_refused(tmp_path):
    config = transformers.ViTMAEConfig(image_size=16, patch_size=4, **SMALL)
    transformers.ViTMAEModel(config).save_pretrained(tmp_path / "masked")
    config = transformers.ASTConfig(max_length=16, num_mel_bins=16, **SMALL)
    transformers.ASTModel(config).save_pretrained(tmp_path / "sounds")
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_channels=2, **SMALL)
    transformers.ViTModel(config).save_pretrained(tmp_path / "channels")
    (timm := tmp_path / "timm").mkdir()
    (timm / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    causes = {
        "masked": "another vector each time",
        "sounds": "neither texts nor images",
        "channels": "no vector for one image",
        "timm": "timm's models aren't supported|Unrecognized model",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            vectors(tmp_path / name, images=[np.zeros((16, 16, 3), np.uint8)])


@pytest.fixture(params=["Siglip", "CLIP"])
def two_towers(request, tmp_path):
    """An untrained model of pictures and their captions, its folder, and its tokenizer."""
    words = ["photo", "of", "a", ".", "row", "column", "small", "square"]
    tokenizer = transformers.BertTokenizer.from_pretrained(text_encoder(tmp_path / "bert", words))
    config = getattr(transformers, f"{request.param}Config")(
        text_config={"vocab_size": 13, "max_position_embeddings": 12, "eos_token_id": 3, **SMALL},
        vision_config={"image_size": 8, "patch_size": 4, **SMALL},
    )
    model = getattr(transformers, f"{request.param}Model")(config).eval()
    model.logit_scale.data.fill_(4.0)
    for part in (model, tokenizer):
        part.save_pretrained(folder := tmp_path / "both")
    colours = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(colours))
    return model, folder, tokenizer


def test_class_names_alone_sort_pictures_as_the_encoder_does(pictures, two_towers, exact):
    (images, truth, _), (model, folder, tokenizer) = pictures, two_towers
    images, names = images[:90], np.array(["Row", "column", "small_square"])
    blank = ruleout.labels([None] * 90, classes=names)
    RuleOutClassifier(encoder=folder).fit(images, blank).save(path := folder / "model.ruleout")
    captions = [f"a photo of a {name}." for name in ("row", "column", "small square")]
    ids = tokenizer(captions, padding="max_length", max_length=12, return_tensors="pt").input_ids
    pixels = (torch.tensor(images) / 127.5 - 1)[:, None].expand(-1, 3, -1, -1)
    expected = model(input_ids=ids, pixel_values=pixels).logits_per_image.softmax(1).detach()
    np.testing.assert_allclose(ruleout.load(path).predict_proba(images), expected, atol=0.01)
    y = ruleout.labels(is_=names[truth[:90]])
    taught = RuleOutClassifier("linear", encoder=folder).fit(images, y)
    assert np.mean(taught.predict(images) == names[truth[:90]]) > 0.8


def test_an_encoder_of_both_kinds_reads_texts_where_there_is_no_picture(two_towers, exact):
    found = vectors(two_towers[1], ["row", "a small square", "row"])[1]
    assert found[0] @ found[2] == pytest.approx(1) != found[0] @ found[1]


@pytest.mark.parametrize("names", [["खेल", "पैसा"], ["猫", "犬"]])
def test_class_names_of_any_script_are_a_start(tmp_path, names):
    words = transformers.AutoTokenizer.from_pretrained(text_encoder(tmp_path / "any", ["a"]))
    words = words.backend_tokenizer.normalizer.normalize_str(" ".join(names)).split()
    model = RuleOutClassifier(encoder=text_encoder(tmp_path / "own", words), kinds={0: "text"})
    model.fit(names, ruleout.labels([None, None], classes=names))
    assert model.predict(names[::-1]).tolist() == names[::-1]


def test_the_cache_drops_its_oldest_vectors_past_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("RULEOUT_CACHE", str(tmp_path))
    monkeypatch.setattr(embedding_cache, "MOST_BYTES", 200_000)
    keys = [b"%d" % at for at in range(600)]
    embedding_cache.remember("other", {b"0": np.ones(256)})
    for start in range(0, 600, 50):
        embedding_cache.remember("one", {key: np.full(256, int(key)) for key in keys[start:][:50]})
        assert sum(path.stat().st_size for path in tmp_path.rglob("*.sqlite")) <= 200_000
        if not start:
            assert embedding_cache.recall("other", keys)
    kept = [vector[0] for vector in embedding_cache.recall("one", keys).values()]
    assert kept == list(range(600 - len(kept), 600))
    assert len(kept) > 80
    assert not embedding_cache.recall("other", keys)
