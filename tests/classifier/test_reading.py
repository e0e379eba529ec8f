"""Words with vowel signs, and pictures of more than 8 bits."""

import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ruleout
from ruleout import RuleOutClassifier
from ruleout._features.columns import Columns
from ruleout._features.copies import likenesses
from ruleout._features.images import Pixels, open_image
from ruleout._features.words import Tfidf, word_pattern
from ruleout._io.model_file import decode, encode


def of_texts(*texts):
    return Columns(np.empty((len(texts), 0)), texts=[np.array(texts, dtype=object)])


@pytest.mark.parametrize(
    "words", [["मेरी", "किताब"], ["น้ำ", "ดื่ม"], ["می\u200cروم"], ["cafe\u0301", "a_1"], ["𑀓𑀸𑀮"]]
)
def test_words_keep_their_marks(words):
    assert re.findall(word_pattern(), ", ❤️ ".join(words)) == words


def test_words_that_differ_in_a_vowel_sign_differ_but_not_for_older_models():
    columns = of_texts("काम", "कीमा")
    block = Tfidf.fit(columns, 0, "word")
    assert block.terms == ["काम", "कीमा"]
    assert block(columns).toarray().tolist() == [[1, 0], [0, 1]]
    assert len(set(likenesses(columns))) == 2
    older = Tfidf(0, "word", [1, 1], 99, ["क", "म"], np.ones(2, np.float32), marks=False)
    np.testing.assert_allclose(older(columns).toarray(), 0.5**0.5)


DEPTHS = {
    "floats to 1": (np.float32, 1),
    "floats to 255": (np.float32, 255),
    "small floats": (np.float32, 0.003),
    "12 bits": (np.uint16, 4095),
    "16 bits": (np.uint16, 65535),
    "8 bits in 32": (np.int32, 255),
    "32 bits": (np.int32, 2**31 - 1),
}


def saved(folder, images):
    paths = [str(folder / f"{at}.tif") for at in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return Columns(np.empty((len(paths), 0)), images=[np.array(paths, dtype=object)])


@pytest.mark.parametrize(("dtype", "white"), DEPTHS.values(), ids=DEPTHS)
def test_deep_pictures_run_from_black_to_white(tmp_path, dtype, white):
    ramp = np.linspace(0, 1, 16).reshape(4, 4)
    columns = saved(tmp_path, [(white * ramp * part).astype(dtype) for part in (1, 0.1)])
    found = Pixels.fit(columns, 0)(columns)[:, 0]
    np.testing.assert_allclose(found, [ramp, 0.1 * ramp], atol=1.1 / 255)  # The dim one stays dim.
    np.testing.assert_allclose(open_image(columns.images[0][0], 4), 255 * ramp, atol=1.1)


def test_negative_values_and_gaps_are_shown(tmp_path):
    gaps = np.array([[-1, 1, 3, np.nan, np.inf]], np.float32)
    paths = saved(tmp_path, [gaps, np.array([[-1000, 0, 3000]], np.int32)]).images[0]
    found = [np.asarray(open_image(path, 4))[0].tolist() for path in paths]
    assert found == [[0, 127, 255, 0, 255], [0, 63, 255]]


def test_older_models_read_deep_pictures_as_they_did(tmp_path):
    whole, floats = np.array([[256, 257, 4095]], np.uint16), np.array([[0.9, 7.9, 300]], np.float32)
    document, _ = encode(Pixels(0, [1, 1, 3], 0.0, 255.0, {}))
    del document["records"][0]["fields"]["ranges"]
    columns, older = saved(tmp_path, [whole, floats]), decode(document, {}, 1)
    np.testing.assert_allclose(255 * older(columns)[:, 0, 0], [[0, 1, 15], [0, 7, 255]], atol=1e-4)
    assert replace(older, ranges={})(columns)[0].max() == 1


def test_a_saved_model_keeps_its_pictures_range(pictures, tmp_path):
    images, truth, _ = pictures
    paths = saved(tmp_path, images[:60] / np.float32(255e3)).images[0].tolist()
    fitted = RuleOutClassifier("linear").fit(paths, ruleout.labels(is_=truth[:60]))
    fitted.save(tmp_path / "m")
    assert np.mean(ruleout.load(tmp_path / "m").predict(paths) == truth[:60]) > 0.9
