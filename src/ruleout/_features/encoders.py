"""Pretrained encoders for texts and images, from a model hub or a folder."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ruleout._arrays import Floats
from ruleout._devices import half_precision, pick_device, seeded
from ruleout._messages import import_extra, shown
from ruleout.errors import InputError

_MOST_TOKENS = 256
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class Encoder:
    """A transformers model. Only safetensors weights load, and none of the model's own code.

    Attributes:
        kind: "text" or "image".
        fingerprint: A hash of the weights.
    """

    def __init__(self, name: str, device: str) -> None:
        library = import_extra("transformers", "encoders", "A pretrained encoder")
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        try:
            try:
                self._load(library, name, local_files_only=True)
            except (OSError, ValueError):
                self._load(library, name)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"Can't load the encoder {shown(name, 200)}: {str(error).splitlines()[0]} Name a "
                "model on the Hugging Face hub, or a folder, with safetensors weights."
            ) from error
        digest = hashlib.sha256()
        for weights in self._model.parameters():
            digest.update(weights.detach().flatten()[:4096].numpy().tobytes())
        self.fingerprint = digest.hexdigest()[:32]
        self._device = pick_device(device)
        self._model.to(self._device).eval()

    def _load(self, library: Any, name: str, **where: bool) -> None:
        safe = {"trust_remote_code": False, **where}
        with seeded(0):  # A layer that the checkpoint lacks is drawn at random.
            self._model = library.AutoModel.from_pretrained(name, use_safetensors=True, **safe)
        self._model.float()
        self.kind = "image" if self._model.main_input_name == "pixel_values" else "text"
        if self.kind == "text":
            self._tokenizer = library.AutoTokenizer.from_pretrained(name, **safe)
            self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
            return
        try:
            file = library.utils.cached_file(name, "preprocessor_config.json", **where)
            self._colours = _IMAGENET | json.loads(Path(file).read_text())
        except OSError:
            self._colours = _IMAGENET

    @property
    def side(self) -> int:
        """The side of the images that it is given. DINOv2 does nearly as well at half size."""
        config = self._model.config
        return 112 if config.model_type == "dinov2" else getattr(config, "image_size", 224)

    def __call__(self, items: Sequence[Any]) -> Floats:
        """A vector of length 1 for each string, or each RGB image of `side` pixels."""
        mixed = half_precision(self._device)
        with (
            torch.inference_mode(),
            torch.autocast(self._device.type if mixed else "cpu", torch.bfloat16, enabled=mixed),
        ):
            vectors = self._texts(items) if self.kind == "text" else self._images(items)
        return torch.nn.functional.normalize(vectors.float(), dim=1).cpu().numpy()

    def _texts(self, texts: Sequence[str]) -> torch.Tensor:
        most = min(_MOST_TOKENS, getattr(self._model.config, "max_position_embeddings", 512))
        tokens = self._tokenizer(
            [text[: 16 * most] for text in texts],
            padding=True,
            truncation=True,
            max_length=most,
            return_tensors="pt",
        ).to(self._device)
        states = self._model(**tokens).last_hidden_state.float()
        return (states * tokens["attention_mask"][..., None]).sum(1)

    def _images(self, images: Sequence[Any]) -> torch.Tensor:
        unit = torch.from_numpy(np.stack(images)).to(self._device) / 255
        mean, std = (torch.tensor(self._colours[key]).to(unit) for key in _IMAGENET)
        states = self._model(((unit - mean) / std).permute(0, 3, 1, 2)).last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))


@lru_cache(maxsize=2)
def load_encoder(name: str, device: str) -> Encoder:
    """The encoder, loaded once."""
    return Encoder(name, device)
