"""Pretrained encoders, with tiny untrained stand-ins in folders."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features import embedded
from ruleout._features.columns import Columns
from ruleout._features.images import Pixels
from ruleout._io.model_file import decode, encode
from ruleout.errors import InputError, RuleOutWarning

pytest.importorskip("sentence_transformers", reason="the encoders extra isn't installed")
transformers = pytest.importorskip("transformers")
encoders = pytest.importorskip("ruleout._features.encoders")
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


def test_a_relative_folder_is_found_from_the_working_directory(
    texts, folder, tmp_path, monkeypatch
):
    rows, _, y = texts
    RuleOutClassifier("linear", encoder=folder).fit(rows, y).save(path := tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    ruleout.load(path, encoder="encoder").predict(rows)
    (other := tmp_path / "other").mkdir()
    monkeypatch.chdir(text_encoder(other / "encoder", ["card"], seed=1).parent)
    with pytest.raises(InputError, match="aren't those of the encoder"):
        ruleout.load(path, encoder="encoder").predict(rows)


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
    with pytest.raises(InputError, match=r"no preprocessor_config\.json"):
        RuleOutClassifier("linear", encoder=tmp_path).fit(images, y)
    write_processor(tmp_path, 16)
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
    pixels = [Pixels(0, [3, 16, 16], 0.0, 255.0, {})] * (not texts)
    (block,) = embedded.embedded_blocks(columns, pixels, str(folder))
    return block, block(columns)


def unit(rows):
    return torch.nn.functional.normalize(rows, dim=1).detach().numpy()


def write_settings(folder, pooling, dense=None, words=None, **settings):
    """The files of sentence-transformers. `dense` is the matrix of a layer after the pooling."""
    files = {
        "1_Pooling/config.json": {"word_embedding_dimension": 32, **pooling},
        "sentence_bert_config.json": words or {},
        "config_sentence_transformers.json": settings,
    }
    kinds = {"": "Transformer", "1_Pooling": "Pooling"}
    if dense is not None:
        kinds["2_Dense"] = "Dense"
        files["2_Dense/config.json"] = {"in_features": 32, "out_features": 5, "bias": False}
    files["modules.json"] = [
        {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
        for path, kind in kinds.items()
    ]
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    if dense is not None:
        save_file({"linear.weight": dense}, folder / "2_Dense/model.safetensors")
    encoders.load_encoder.cache_clear()


def write_processor(folder, side, mean=0.5, std=0.5, **settings):
    settings = {
        "image_processor_type": "ViTImageProcessor",
        "size": {"height": side, "width": side},
        "image_mean": [mean] * 3,
        "image_std": [std] * 3,
    } | settings
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))


def older(block, version, **fields):
    """The block as a file of an earlier format holds it. Format 1 had no pooling."""
    encoder = encoders.load_encoder(block.name, "cpu", ("mean",))
    document, arrays = encode(replace(block, fingerprint=encoder.fingerprint, **fields))
    for name in ("checksum", "pooling", "prompt") if version == 1 else ():
        del document["records"][-1]["fields"][name]
    return decode(document, arrays, version)


NO_COLUMNS = Columns(np.empty((1, 0)), device="cpu")


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setattr(encoders, "half_precision", lambda device: False)
    monkeypatch.setattr(embedded, "write_cache", lambda *_: None)
    monkeypatch.setattr(embedded, "read_cache", lambda *_: {})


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
    expected, before = fitted.predict_proba(rows), encoders.load_encoder(str(folder), "auto", ())
    encoders.load_encoder.cache_clear()
    listed = torch.nn.Module.parameters
    monkeypatch.setattr(torch.nn.Module, "parameters", lambda *it: reversed([*listed(*it)]))
    np.testing.assert_allclose(fitted.predict_proba(rows), expected, atol=1e-6)
    assert encoders.load_encoder(str(folder), "auto", ()).fingerprint != before.fingerprint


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


DENSE = torch.randn(5, 32, generator=torch.Generator().manual_seed(0)) / 6


@pytest.fixture
def layered(tmp_path):
    """A cased encoder that lowers the case, reads 5 tokens, and pools them without its prompt."""
    folder = text_encoder(tmp_path / "layered", ["topic", "card", "loan"])
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    write_settings(
        folder,
        {"pooling_mode": "mean", "include_prompt": False},
        DENSE,
        {"max_seq_length": 5, "do_lower_case": True},
        prompts={"Classification": "topic "},
    )
    model = transformers.BertModel.from_pretrained(folder)
    return folder, lambda *ids: model(torch.tensor([ids]))[0]


def test_an_encoders_layers_length_and_case_hold(layered, exact):
    folder, states = layered
    expected = torch.tanh(states(2, 5, 6, 7, 3)[:, 2:].mean(1) @ DENSE.T)
    np.testing.assert_allclose(vectors(folder, ["CARD loan card"])[1], unit(expected), atol=1e-5)


def test_older_models_read_texts_as_they_did(layered, exact):
    (folder, states), text = layered, ["CARD loan card"]
    block = vectors(folder, text)[0]
    first = older(block, 1).of(text, NO_COLUMNS)
    np.testing.assert_allclose(first, unit(states(2, 1, 7, 6, 3).mean(1)), atol=1e-5)
    second = older(block, 2, pooling=["max"]).of(text, NO_COLUMNS)
    np.testing.assert_allclose(second, unit(states(2, 5, 1, 7, 6, 3).amax(1)), atol=1e-5)


@pytest.mark.parametrize("change", [{"dense": -DENSE}, {"words": {"max_seq_length": 4}}])
def test_an_encoder_whose_layers_or_settings_changed_is_refused(folder, change):
    write_settings(folder, {"pooling_mode": "mean"}, DENSE)
    block = vectors(folder, ["card"])[0]
    write_settings(folder, {"pooling_mode": "mean"}, **{"dense": DENSE} | change)
    with pytest.raises(InputError, match="aren't those of the encoder"):
        block.of(["card"], NO_COLUMNS)


def test_a_layer_of_pickled_weights_is_refused(layered):
    (layered[0] / "2_Dense/model.safetensors").unlink()
    torch.save({"linear.weight": DENSE}, layered[0] / "2_Dense/pytorch_model.bin")
    with pytest.raises(InputError, match=r"2_Dense/model\.safetensors"):
        vectors(layered[0], ["card"])


def test_gpt2_reads_an_empty_text_alone_as_among_others(tmp_path, exact):
    vocabulary = {"<|endoftext|>": 0, "a": 1, "b": 2}
    transformers.GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(tmp_path)
    config = transformers.GPT2Config(vocab_size=3, n_embd=8, n_layer=1, n_head=2)
    (model := transformers.GPT2Model(config).eval()).save_pretrained(tmp_path)
    both = vectors(tmp_path, ["", "ab"])[1]
    expected = unit(model(torch.tensor([[1, 2]]))[0].mean(1))
    np.testing.assert_allclose(both, [np.zeros(8), expected[0]], atol=1e-5)
    np.testing.assert_array_equal(vectors(tmp_path, [""])[1], both[:1])


def as_pixels(picture, mean=0.5, std=0.5):
    return torch.tensor((np.asarray(picture) / 255 - mean) / std).float().permute(2, 0, 1)[None]


def test_pictures_are_cropped_as_the_processor_says_and_older_models_squash_them(tmp_path, exact):
    """DINOv2 gets half its processor's sizes."""
    config = transformers.Dinov2Config(image_size=224, patch_size=56, **SMALL)
    (model := transformers.Dinov2Model(config).eval()).save_pretrained(tmp_path)
    sizes = {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}}
    write_processor(tmp_path, 0, image_processor_type="BitImageProcessor", **sizes)
    image = np.random.default_rng(0).integers(256, size=(32, 64, 3), dtype=np.uint8)
    picture, bicubic = Image.fromarray(image), Image.Resampling.BICUBIC
    block, cropped = vectors(tmp_path, images=[image])
    middle = picture.resize((256, 128), bicubic).crop((72, 8, 184, 120))
    np.testing.assert_allclose(cropped, unit(model(as_pixels(middle))[1]), atol=1e-3)
    squashed = picture.resize((112, 112), bicubic)
    for version in (1, 2):
        before = older(block, version, pooling=["pooler"]).of([image], NO_COLUMNS)
        np.testing.assert_allclose(before, unit(model(as_pixels(squashed))[1]), atol=1e-5)
    (tmp_path / "preprocessor_config.json").unlink()
    encoders.load_encoder.cache_clear()
    imagenet = as_pixels(squashed, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    before = older(block, 2, pooling=["pooler"]).of([image], NO_COLUMNS)
    np.testing.assert_allclose(before, unit(model(imagenet)[1]), atol=1e-5)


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
    write_processor(tmp_path, 16, mean=0, std=1)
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
        write_processor(tmp_path / name, 16)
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
    write_processor(folder, 8)
    return model, folder, tokenizer


def test_class_names_alone_sort_pictures_as_the_encoder_does(pictures, two_towers, exact):
    (images, truth, _), (model, folder, tokenizer) = pictures, two_towers
    images, names = images[:90], np.array(["Row", "column", "small_square"])
    blank = ruleout.labels([None] * 90, classes=names)
    RuleOutClassifier(encoder=folder).fit(images, blank).save(path := folder / "model.ruleout")
    captions = [f"a photo of a {name}." for name in ("row", "column", "small square")]
    tokens = tokenizer(captions, padding="max_length", max_length=12, return_tensors="pt")
    pixels = (torch.tensor(images) / 127.5 - 1)[:, None].expand(-1, 3, -1, -1)
    expected = model(tokens.input_ids, pixels, tokens.attention_mask).logits_per_image
    expected = expected.softmax(1).detach()
    np.testing.assert_allclose(ruleout.load(path).predict_proba(images), expected, atol=0.01)
    y = ruleout.labels(is_=names[truth[:90]])
    taught = RuleOutClassifier("linear", encoder=folder).fit(images, y)
    assert np.mean(taught.predict(images) == names[truth[:90]]) > 0.8


def test_an_encoder_of_both_kinds_reads_texts_where_there_is_no_picture(two_towers, exact):
    found = vectors(two_towers[1], ["row", "a small square", "row"])[1]
    assert found[0] @ found[2] == pytest.approx(1) != found[0] @ found[1]


def test_captions_get_the_tokenizers_mask_but_not_in_older_models(two_towers, exact):
    model, folder, tokenizer = two_towers
    block, masked = vectors(folder, ["a row"])
    tokens = tokenizer(["a row"], padding="max_length", max_length=12, return_tensors="pt")
    unmasked = older(block, 2, pooling=["pooler"]).of(["a row"], NO_COLUMNS)
    for got, mask in ((masked, tokens.attention_mask), (unmasked, None)):
        expected = model.get_text_features(tokens.input_ids, mask).pooler_output
        np.testing.assert_allclose(got, unit(expected), atol=1e-5)


@pytest.mark.parametrize("names", [["खेल", "पैसा"], ["猫", "犬"]])
def test_class_names_of_any_script_are_a_start(tmp_path, names):
    words = transformers.AutoTokenizer.from_pretrained(text_encoder(tmp_path / "any", ["a"]))
    words = words.backend_tokenizer.normalizer.normalize_str(" ".join(names)).split()
    model = RuleOutClassifier(encoder=text_encoder(tmp_path / "own", words), kinds={0: "text"})
    model.fit(names, ruleout.labels([None, None], classes=names))
    assert model.predict(names[::-1]).tolist() == names[::-1]


def test_the_cache_drops_its_oldest_vectors_past_its_limit(tmp_path, monkeypatch):
    one, other = tmp_path / "one.sqlite", tmp_path / "other.sqlite"
    monkeypatch.setattr(embedded, "MOST_CACHE_BYTES", 200_000)
    keys = [b"%d" % at for at in range(600)]
    embedded.write_cache(other, {b"0": np.ones(256)})
    for start in range(0, 600, 50):
        embedded.write_cache(one, {key: np.full(256, int(key)) for key in keys[start:][:50]})
        assert sum(path.stat().st_size for path in tmp_path.rglob("*.sqlite")) <= 200_000
        if not start:
            assert embedded.read_cache(other, keys)
    kept = [vector[0] for vector in embedded.read_cache(one, keys).values()]
    assert kept == list(range(600 - len(kept), 600))
    assert len(kept) > 80
    assert not embedded.read_cache(other, keys)
