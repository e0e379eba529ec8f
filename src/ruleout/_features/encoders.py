"""Pretrained encoders for texts and images, from a model hub or a folder."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from ruleout._arrays import Floats
from ruleout._devices import half_precision, pick_device, seeded
from ruleout._features import encoder_files
from ruleout._messages import import_extra, shown
from ruleout.errors import InputError

_MOST_TOKENS = 256
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_KINDS = {"input_ids": ["text"], "pixel_values": ["image"]}
_FAULTS = (AttributeError, ImportError, LookupError, RuntimeError, TypeError, ValueError)
_TIMM = "timm's models aren't supported. Name one made for transformers: microsoft/resnet-50."


class Encoder:
    """A transformers model. Only safetensors weights load, and none of the model's own code.

    Attributes:
        kinds: What it reads: "image", "text", or both, as SigLIP and CLIP do.
        fingerprint: A hash of the weights, as this version of transformers lays them out.
        version: A hash of those, and of the vocabulary or the colours that it expects.
    """

    def __init__(self, name: str, device: str) -> None:
        library = import_extra("transformers", "encoders", "A pretrained encoder")
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        self._name, self._vocabulary, self._colours = name, list[str](), _IMAGENET
        try:
            try:
                self._load(library, local_files_only=True)
            except (OSError, *_FAULTS):
                self._load(library)
        except InputError:
            raise
        except (OSError, SafetensorError, *_FAULTS) as error:
            cause = str(error).strip().partition("\n")[0]
            advice = "Name a model on the Hugging Face hub, or a folder, with safetensors weights."
            raise InputError(
                f"Can't load the encoder {shown(name, 200)}: "
                + (_TIMM if "TimmWrapper" in cause else f"{cause} {advice}")
            ) from error
        digest = hashlib.sha256()
        for weights in self._model.parameters():
            digest.update(weights.detach().flatten()[:4096].numpy().tobytes())
        self.fingerprint = digest.hexdigest()[:32]
        digest.update(json.dumps([self._vocabulary, self._colours]).encode())
        self.version = digest.hexdigest()[:32]
        self._device = pick_device(device)
        self._model.to(self._device).eval()

    def _load(self, library: Any, local_files_only: bool = False) -> None:
        name, safe = self._name, {"trust_remote_code": False, "local_files_only": local_files_only}
        t5 = library.AutoConfig.from_pretrained(name, **safe).model_type in ("t5", "mt5", "umt5")
        kind = library.AutoModelForTextEncoding if t5 else library.AutoModel
        with seeded(0):  # A layer that the checkpoint lacks is drawn at random.
            self._model = kind.from_pretrained(name, use_safetensors=True, **safe).float()
        self._dual = all(hasattr(self._model, f"get_{one}_features") for one in ("image", "text"))
        self.kinds = (
            ["image", "text"] if self._dual else _KINDS.get(self._model.main_input_name, [])
        )
        if not self.kinds:
            raise self._unusable("it reads neither texts nor images. Name one that does.")
        if "image" in self.kinds:
            given = encoder_files.settings(name, "preprocessor_config.json")
            if self._dual and not given:
                both = encoder_files.settings(name, "processor_config.json")
                given = both.get("image_processor", {})
            self._colours = {key: given.get(key, usual) for key, usual in _IMAGENET.items()}
        if "text" in self.kinds:
            self._tokenizer = tokenizer = library.AutoTokenizer.from_pretrained(name, **safe)
            tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
            self._vocabulary = sorted(ids := tokenizer.get_vocab(), key=lambda key: (ids[key], key))
            # Where its files are missing, transformers makes a tokenizer of the special tokens.
            words = ids.keys() - {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
            if not any(letter.isalnum() for word in words for letter in word):
                raise self._unusable(
                    "it has no tokenizer, so every word would be unknown. Save the tokenizer in "
                    "the same folder: tokenizer.save_pretrained(FOLDER)."
                )

    def _unusable(self, cause: str) -> InputError:
        return InputError(f"Can't use the encoder {shown(self._name, 200)}: {cause}")

    @cached_property
    def checksum(self) -> str | None:
        """A hash of the files of weights."""
        return encoder_files.checksum(self._name)

    @property
    def side(self) -> int:
        """The side of the images that it is given. DINOv2 does nearly as well at half size."""
        config = self._model.config.vision_config if self._dual else self._model.config
        side = 112 if config.model_type == "dinov2" else getattr(config, "image_size", 224)
        return int(np.min(side))

    @property
    def logit_scale(self) -> float | None:
        """What turns the cosine of an image and its caption into a logit, if it reads both."""
        return self._model.logit_scale.exp().item() if self._dual else None

    def pooling_and_prompt(self, kind: str) -> tuple[list[str], str]:
        """Its own way to read that kind, which is tried. A model keeps both from then on."""
        if self._model.config.model_type == "timm_wrapper":
            raise self._unusable(_TIMM)
        pooling, prompt = self._text_settings if kind == "text" else (["pooler"], "")
        # ViT's pooler is a layer after its first token, which most checkpoints lack.
        if kind == "image" and hasattr(getattr(self._model, "pooler", None), "dense"):
            pooling = ["cls"]
        trial: list[Any] = ["a", "a test"]
        if kind == "image":
            trial = [np.random.default_rng(0).integers(256, size=(self.side, self.side, 3))]
        try:
            with seeded(0):
                first, second = self(trial, pooling), self(trial, pooling)
        except _FAULTS as error:
            cause = " ".join(str(error).split())[:200]
            raise self._unusable(f"it gives no vector for one {kind} alone ({cause}).") from error
        if not np.allclose(first, second, atol=1e-3):
            raise self._unusable(f"it gives another vector each time for the same {kind}.")
        return pooling, prompt

    @cached_property
    def _text_settings(self) -> tuple[list[str], str]:
        return (["pooler"], "") if self._dual else encoder_files.pooling_and_prompt(self._name)

    def __call__(self, items: Sequence[Any], pooling: list[str] | None = None) -> Floats:
        """A vector of length 1 for each string, or each RGB image of `side` pixels.

        With no `pooling`, it is the mean of a text's tokens, and an image's first token.
        """
        mixed = half_precision(self._device)
        with (
            torch.inference_mode(),
            torch.autocast(self._device.type if mixed else "cpu", torch.bfloat16, enabled=mixed),
        ):
            if isinstance(items[0], str):
                vectors = self._texts(items, pooling or ["mean"])
            else:
                vectors = self._images(items, pooling == ["pooler"])
        return torch.nn.functional.normalize(vectors.float(), dim=1).cpu().numpy()

    def _texts(self, texts: Sequence[str], pooling: list[str]) -> Tensor:
        config = self._model.config.text_config if self._dual else self._model.config
        most = min(_MOST_TOKENS, getattr(config, "max_position_embeddings", 512))
        tokens = self._tokenizer(
            [text[: 16 * most] for text in texts],
            padding="max_length" if self._dual else True,  # SigLIP reads off its last place.
            truncation=True,
            max_length=most,
            return_tensors="pt",
        ).to(self._device)
        if self._dual:
            return _features(self._model.get_text_features(input_ids=tokens["input_ids"]))
        states = self._model(**tokens).last_hidden_state.float()
        return torch.cat([_pooled(states, tokens["attention_mask"], how) for how in pooling], 1)

    def _images(self, images: Sequence[Any], by_pooler: bool) -> Tensor:
        unit = torch.from_numpy(np.stack(images)).to(self._device) / 255
        mean, std = (torch.tensor(self._colours[key]).to(unit) for key in _IMAGENET)
        pixels = ((unit - mean) / std).permute(0, 3, 1, 2)
        if self._dual:
            return _features(self._model.get_image_features(pixel_values=pixels))
        found = self._model(pixels)
        if by_pooler and found.get("pooler_output") is not None:
            return found.pooler_output.flatten(1)
        if (states := found.last_hidden_state).ndim == 4:
            return states.mean((2, 3))
        return states.mean(1) if by_pooler else states[:, 0]


def _features(found: Any) -> Tensor:
    """Before version 5, transformers gave them bare."""
    return getattr(found, "pooler_output", found)


def _pooled(states: Tensor, mask: Tensor, how: str) -> Tensor:
    """One vector of each text's states (n, tokens, d), whichever side it is padded on."""
    places = mask.cumsum(1) * mask
    if how == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    length = mask.sum(1, keepdim=True).clamp(min=1)
    weights = {
        "cls": places == 1,
        "lasttoken": places == length,
        "mean": mask / length,
        "mean_sqrt_len_tokens": mask / length.sqrt(),
        "weightedmean": places / (length * (length + 1) / 2),
    }
    return (states * weights[how][..., None]).sum(1)


@lru_cache(maxsize=2)
def load_encoder(name: str, device: str) -> Encoder:
    """The encoder, loaded once."""
    return Encoder(name, device)
