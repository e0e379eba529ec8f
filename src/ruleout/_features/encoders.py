"""Pretrained encoders. Only safetensors weights load, and none of a model's own code."""

import copy
import hashlib
import json
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor, nn

from ruleout._arrays import Array, Floats, Ints
from ruleout._devices import half_precision, pick_device, seeded
from ruleout._features.embedded import Weights
from ruleout._messages import import_extra, shown
from ruleout.errors import InputError, ModelFileError, RuleOutError

transformers = import_extra("transformers", "encoders", "A pretrained encoder")
_MOST_TOKENS = 256  # Where the model's files name no limit for sentences.
_FAULTS = (AttributeError, ImportError, LookupError, OSError, RuntimeError, TypeError, ValueError)
_STATES = "last_hidden_state"
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_TIMM = "timm's models aren't supported. Name one made for transformers: microsoft/resnet-50."
# The makers of E5 ask for this prompt in its description, and in none of its files.
_E5, _E5_PROMPT = re.compile(r"(?i)\be5-(small|base|large)\b(?!-instruct)"), "query: "


class Encoder:
    """Gives vectors of length 1. `pooling` is as in `Embedded`.

    Attributes:
        kinds: What it reads: "image", "text", or both, as SigLIP and CLIP do.
        logit_scale: If it reads both, what turns the cosine of an image and a caption into a logit.
        version: A hash of the weights and of all that decides how an input is read.
        fingerprint: The same, or with a `pooling`, a hash of the weights alone.
    """

    kinds: list[str]
    logit_scale: float | None = None
    prompt = ""

    def __init__(self, name: str, device: torch.device, pooling: Any, hub: dict[str, bool]) -> None:
        self._name, self._device, self._pooling, self._hub = name, device, pooling, hub
        self._folder = _find_file(name, "config.json", local_files_only=True).parent
        self._tokenizer: Any = None
        self.on_gpu = device.type == "cuda"
        with seeded(0):  # A layer that the checkpoint lacks is drawn at random.
            self._model, settings = self._load({"use_safetensors": True, "dtype": torch.float32})
        digest = hashlib.sha256()
        for weights in self._model.parameters():
            digest.update(weights.detach().flatten()[:4096].numpy().tobytes())
        of_weights = digest.hexdigest()[:32]
        digest.update(json.dumps([pooling, settings, self._check_tokenizer()]).encode())
        self.version = digest.hexdigest()[:32]
        self.fingerprint = of_weights if pooling else self.version
        self._model.to(device).eval()

    def _load(self, options: dict[str, Any]) -> tuple[Any, Any]:
        """The torch module, and its settings as JSON values."""
        raise NotImplementedError

    def _embed(self, items: list[Any], prompt: str) -> Tensor:
        raise NotImplementedError

    def _read_settings(self, file: str) -> Any:
        """One of its JSON files, of the same revision as the weights; empty if it has none."""
        with suppress(OSError):
            return json.loads(_find_file(self._name, file, revision=self._folder.name).read_bytes())
        return {}

    def _check_tokenizer(self) -> list[tuple[str, int]]:
        """Give it a token to pad with, and return its vocabulary."""
        if (tokenizer := self._tokenizer) is None:
            return []
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        # Where its files are missing, transformers makes a tokenizer of the special tokens.
        special = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
        if not any(map(str.isalnum, "".join(tokenizer.get_vocab().keys() - special))):
            raise _unusable(self._name, "it has no tokenizer. Save that in the same folder.")
        return sorted(tokenizer.get_vocab().items())

    @cached_property
    def checksum(self) -> str:
        """As `fingerprint`, but of the files, so that it holds under any version of a library."""
        settings = [] if self._pooling else ["[0-9]_*/*.*", "sentence_*.json", "*processor_*.json"]
        digest = hashlib.sha256()
        for pattern in ("model*.safetensors", *settings):
            for path in sorted(self._folder.glob(pattern)):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    def __call__(self, items: list[Any], prompt: str = "") -> Floats:
        """The vectors of a batch of texts, or of what `preprocess` made of pictures."""
        mixed = half_precision(self._device)
        autocast = torch.autocast(self._device.type if mixed else "cpu", torch.bfloat16, mixed)
        with torch.inference_mode(), autocast:
            vectors = self._embed(items, prompt).float()
        return nn.functional.normalize(vectors, dim=1).cpu().numpy()

    def preprocess(self, picture: Image.Image) -> Array:
        raise NotImplementedError

    def try_out(self, kind: str) -> None:
        """Refuse an encoder that gives no vector for that kind of input, or no steady one."""
        noise = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)
        try:
            items: Any = ["a test"] if kind == "text" else [self.preprocess(Image.fromarray(noise))]
            with seeded(0):
                first, second = self(items), self(items)
        except _FAULTS as error:
            cause = (
                f"it gives no vector for one {kind} alone ({' '.join(str(error).split())[:200]})."
            )
            raise _unusable(self._name, cause) from error
        if not np.allclose(first, second, atol=1e-3):
            raise _unusable(self._name, f"it gives another vector each time for the same {kind}.")


class TextEncoder(Encoder):
    """A model of texts, which sentence-transformers runs."""

    def _load(self, options: dict[str, Any]) -> tuple[Any, Any]:
        library = import_extra("sentence_transformers", "encoders", "A pretrained text encoder")
        from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

        name, hub, self.kinds = self._name, self._hub, ["text"]
        if not self._pooling and self._fetch_modules():
            model = library.SentenceTransformer(name, device="cpu", model_kwargs=options, **hub)
            prompts = {key.lower(): text for key, text in model.prompts.items()}
        else:
            words = Transformer(
                name,
                model_kwargs=options | hub,
                processor_kwargs=dict(hub),
                config_kwargs=dict(hub),
                modality_config={"text": {"method": "forward", "method_output_name": _STATES}},
                module_output_name="token_embeddings",
            )
            words.max_seq_length = _most_tokens(words.config)
            pooling = Pooling(words.get_embedding_dimension(), self._pooling or "mean")
            model = library.SentenceTransformer(modules=[words, pooling], device="cpu", **hub)
            prompts = {}
        is_e5 = _E5.search(Path(name).name) or prompts.get("query") == _E5_PROMPT
        own = prompts.get("classification") or model.prompts.get(model.default_prompt_name)
        self.prompt, self._tokenizer = own or (_E5_PROMPT if is_e5 else ""), model.tokenizer
        return model, [model.max_seq_length, *(str(part.get_config_dict()) for part in model)]

    def _fetch_modules(self) -> list[Any]:
        """Its modules, if it lists any. Offline, the library would skip a file not yet cached."""
        if not (modules := self._read_settings("modules.json")):
            return []
        for file in ("sentence_bert_config.json", "config_sentence_transformers.json"):
            self._read_settings(file)
        for module in modules:  # Without such a file, the library would unpickle a layer's weights.
            if not module["type"].endswith((".Transformer", ".Pooling", ".Normalize", ".Dropout")):
                weights = f"{module['path']}/model.safetensors".lstrip("/")
                _find_file(self._name, weights, revision=self._folder.name)
        return modules

    def _embed(self, items: list[Any], prompt: str) -> Tensor:
        # The added word keeps a batch of empty texts from having no token at all.
        texts = [*(text[: 16 * self._model.max_seq_length - len(prompt)] for text in items), "a"]
        tokens = transformers.BatchEncoding(self._model.preprocess(texts, prompt)).to(self._device)
        vectors = self._model(dict(tokens))["sentence_embedding"]
        return vectors[:-1, : self._model.truncate_dim].nan_to_num(neginf=0)

    def lengths(self, texts: Array) -> Ints:
        """About how many tokens it reads of each text."""
        most = self._model.max_seq_length
        tokens = self._tokenizer([text[: 16 * most] for text in texts])["input_ids"]
        return np.clip([*map(len, tokens)], 1, most)

    @property
    def tunable(self) -> dict[str, Tensor]:
        """The weights that tuning changes: all but the tables of words and positions."""
        tables = {one.weight for one in self._model.modules() if isinstance(one, nn.Embedding)}
        return {key: one for key, one in self._model.named_parameters() if one not in tables}

    @property
    def size(self) -> int:
        return sum(one.numel() for one in self.tunable.values())

    def copy(self) -> "TextEncoder":
        """One whose weights may be changed. What `load_encoder` gives is shared."""
        own = copy.copy(self)
        own._model = copy.deepcopy(self._model).requires_grad_(False)
        for weights in own.tunable.values():
            weights.requires_grad_()
        return own


class ImageEncoder(Encoder):
    """A model of images, and perhaps of their captions.

    Attributes:
        side: About how many pixels it sees each way. DINOv2 does nearly as well at half size.
    """

    def _load(self, options: dict[str, Any]) -> tuple[Any, Any]:
        name, hub = self._name, self._hub
        model = transformers.AutoModel.from_pretrained(name, **options, **hub)
        self.kinds = _kinds_of(model)
        config = getattr(model.config, "vision_config", model.config)
        halved = config.model_type == "dinov2"
        self.side = 112 if halved else int(np.min(getattr(config, "image_size", 224)))
        if "text" in self.kinds:
            self.logit_scale = model.logit_scale.exp().item()
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **hub)
        if self._pooling:
            colours = self._read_settings("preprocessor_config.json")
            if self._tokenizer and not colours:
                colours = self._read_settings("processor_config.json").get("image_processor", {})
            self._colours = _IMAGENET | colours
            return model, None
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(name, **hub)
        except OSError as error:
            raise OSError("it has no preprocessor_config.json; save its processor too.") from error
        for key in ("size", "crop_size") if halved else ():
            sizes = dict(getattr(self._processor, key, None) or {})
            setattr(self._processor, key, {edge: n // 2 for edge, n in sizes.items() if n} or None)
        return model, self._processor.to_json_string()

    def preprocess(self, picture: Image.Image) -> Array:
        """The pixels (3, H, W) that the model takes."""
        if not self._pooling:
            return np.asarray(self._processor(picture)["pixel_values"][0], np.float32)
        unit = np.asarray(picture.resize((self.side, self.side), Image.Resampling.BICUBIC)) / 255
        pixels = (unit - self._colours["image_mean"]) / self._colours["image_std"]
        return pixels.astype(np.float32).transpose(2, 0, 1)

    def _embed(self, items: list[Any], prompt: str) -> Tensor:
        if isinstance(items[0], str):
            return self._embed_captions(items)
        batches = (torch.tensor(np.stack([*same])) for _, same in groupby(items, np.shape))
        return torch.cat([self._embed_pixels(batch.to(self._device)) for batch in batches])

    def _embed_captions(self, texts: list[str]) -> Tensor:
        most = _most_tokens(self._model.config.text_config)
        # They are padded in full, as SigLIP reads off its last place.
        options = {"padding": "max_length", "truncation": True, "max_length": most}
        tokens = self._tokenizer(
            [text[: 16 * most] for text in texts], return_tensors="pt", **options
        )
        ids, mask = tokens.to(self._device)["input_ids"], tokens.get("attention_mask")
        output = self._model.get_text_features(ids, attention_mask=None if self._pooling else mask)
        return output.pooler_output

    def _embed_pixels(self, pixels: Tensor) -> Tensor:
        if "text" in self.kinds:
            return self._model.get_image_features(pixel_values=pixels).pooler_output
        # ViT's pooler is a layer after its first token, which most checkpoints lack.
        is_vit = hasattr(getattr(self._model, "pooler", None), "dense")
        first_token = "cls" in self._pooling if self._pooling else is_vit
        output = self._model(pixels)
        if not first_token and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        if (states := output[_STATES]).ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if first_token else states.mean(1)


@lru_cache(maxsize=2)
def with_weights(encoder: TextEncoder, weights: Weights) -> TextEncoder:
    """A copy of the encoder with tuned weights."""
    own, arrays = encoder.copy(), weights.arrays
    if {k: w.shape for k, w in own.tunable.items()} != {k: w.shape for k, w in arrays.items()}:
        raise ModelFileError("The model's tuned weights don't fit its encoder. Fit it anew.")
    own._model.load_state_dict({key: torch.tensor(one) for key, one in arrays.items()}, False)
    digest = hashlib.sha256(
        b"".join([own.version.encode(), *map(np.ndarray.tobytes, arrays.values())])
    )
    own.version = digest.hexdigest()[:32]
    return own


@lru_cache(maxsize=2)
def load_encoder(name: str, device: str, pooling: tuple[str, ...] = ()) -> Encoder:
    """The encoder, loaded once: from the files at hand, or else from the hub."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    place = pick_device(device)
    for offline in (True, False):
        try:
            hub = {"trust_remote_code": False, "local_files_only": offline}
            config = transformers.AutoConfig.from_pretrained(name, **hub)
            if config.model_type == "timm_wrapper":
                raise _unusable(name, _TIMM)
            kinds = _kinds_of(transformers.MODEL_MAPPING[type(config)])
            if not kinds:
                raise _unusable(name, "it reads neither texts nor images. Name one that does.")
            return (ImageEncoder if "image" in kinds else TextEncoder)(name, place, pooling, hub)
        except RuleOutError:
            raise
        except (SafetensorError, *_FAULTS) as error:
            failure = error
    cause = str(failure).strip().partition("\n")[0]
    cause += " Name a model on the Hugging Face hub, or a folder, with safetensors weights."
    cause = _TIMM if "TimmWrapper" in cause else cause
    raise InputError(f"Can't load the encoder {shown(name, 200)}: {cause}") from failure


def _kinds_of(model: Any) -> list[str]:
    if hasattr(model, "get_image_features") and hasattr(model, "get_text_features"):
        return ["image", "text"]
    main_input = getattr(model, "main_input_name", "input_ids")
    return {"input_ids": ["text"], "pixel_values": ["image"]}.get(main_input, [])


def _most_tokens(config: Any) -> int:
    return min(_MOST_TOKENS, getattr(config, "max_position_embeddings", _MOST_TOKENS))


def _find_file(name: str, file: str, **options: Any) -> Path:
    """One of the encoder's files. The hub's cache names their folder after the revision."""
    return Path(transformers.utils.cached_file(name, file, **options))


def _unusable(name: str, cause: str) -> InputError:
    return InputError(f"Can't use the encoder {shown(name, 200)}: {cause}")
