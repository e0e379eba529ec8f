"""Measure the start from class names on CIFAR-10's pictures, beside the encoder by itself.

    python benchmarks/zero_shot.py --data DIR [--page]

Needs the `encoders` extra. Exits 1 on a missed target.
"""

import sys
from functools import cache, partial

import numpy as np
import torch
import transformers
from default_cases import images
from PIL import Image
from runs import Runs

import ruleout
from ruleout._devices import half_precision

ENCODER = "google/siglip-base-patch16-224"
NAMES = np.array("airplane automobile bird cat deer dog frog horse ship truck".split())  # noqa: SIM905
ROWS = 2000
# That of the library's own zero-shot pipeline, and that of the paper on CLIP.
CAPTIONS = {
    "its pipeline's caption": "This is a photo of {}.",
    "CLIP's caption": "a photo of a {}.",
}


@cache
def pictures(folder):
    x, truth, x_test, truth_test = images("cifar10", folder)
    return x[:ROWS], NAMES[truth[:ROWS]], x_test[:ROWS], NAMES[truth_test[:ROWS]]


@cache
def own_logits(folder):
    """(pictures, captions, classes), by transformers alone, at the precision that ruleout uses."""
    model = transformers.AutoModel.from_pretrained(ENCODER).eval()
    processor = transformers.AutoProcessor.from_pretrained(ENCODER)
    texts = [caption.format(name) for caption in CAPTIONS.values() for name in NAMES]
    tokens = processor.tokenizer(texts, padding="max_length", return_tensors="pt")
    mixed, vectors = half_precision(torch.device("cpu")), []
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        captions = model.text_model(**tokens).pooler_output.float()
        for some in np.split(pictures(folder)[2], ROWS // 20):
            pixels = processor.image_processor([*map(Image.fromarray, some)], return_tensors="pt")
            vectors.append(model.vision_model(**pixels).pooler_output.float())
    z = torch.cat(vectors) @ torch.nn.functional.normalize(captions).T
    return z.reshape(ROWS, len(CAPTIONS), -1).numpy()


def cifar10(folder, seed):
    x, truth, x_test, truth_test = pictures(folder)

    def own(caption):
        return {
            "test": 100 * np.mean(NAMES[own_logits(folder)[:, caption].argmax(1)] == truth_test)
        }

    def ours(y):
        model = ruleout.RuleOutClassifier(encoder=ENCODER, random_state=seed).fit(x, y)
        return {"test": 100 * np.mean(model.predict(x_test) == truth_test)}

    def of_some(n):
        return np.where(np.random.default_rng(seed).permutation(ROWS) < n, truth, None)

    unlabelled = {
        "the names alone": partial(ours, ruleout.labels([None] * ROWS, classes=NAMES)),
        **{f"the encoder, with {name}": partial(own, at) for at, name in enumerate(CAPTIONS)},
    }
    return ({} if seed else unlabelled) | {
        '200 "not" labels': partial(ours, ruleout.simulate(of_some(200), random_state=seed)),
        '2,000 "not" labels': partial(ours, ruleout.simulate(truth, random_state=seed)),
        "200 true labels": partial(ours, ruleout.labels(is_=of_some(200), classes=NAMES)),
    }


def targets(mean):
    test = mean.loc["cifar10", "test"]
    start, own = test["the names alone"], test.filter(like="the encoder").max()
    labelled = test.filter(like="labels")
    return {"within 1 point of the encoder": start >= own - 1} | {
        f"{name} add to it": accuracy > start for name, accuracy in labelled.items()
    }


CASES, COLUMNS = {"cifar10": (cifar10, 3)}, {"test": "Test accuracy %"}

if __name__ == "__main__":
    sys.exit(Runs("zero_shot", "encoders.md", CASES, COLUMNS, targets).main(__doc__))
