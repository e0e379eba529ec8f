"""A text encoder inside the graph, and the tokenizer that goes beside it."""

import re
from typing import Any

import torch
from onnx import TensorProto
from tokenizers import Regex, Tokenizer
from tokenizers.normalizers import NFC, Prepend, Replace, Sequence, Strip
from torch import Tensor, nn

from ruleout._export import refusal
from ruleout._export.graph import Graph, ints, trace
from ruleout._io.formats import GAPS

_SAMPLES = ["", "A short text.", "another, which has a few more words than that"]
_MOST_REPEATS = 100_000  # In a regular expression of the tokenizer.


class TracedEncoder(nn.Module):
    """From token IDs and their mask to vectors. `formats` are the schema's."""

    def __init__(self, encoder: Any, prompt: str, formats: object) -> None:
        super().__init__()
        if encoder.kinds != ["text"] or not (model := encoder._model).tokenizer.is_fast:
            raise refusal("its encoder also reads pictures, or has no tokenizer.json.")
        self._model, self._features = model, model.preprocess(_SAMPLES, prompt=prompt)
        self._features.pop("token_type_ids", None)
        # That call has left its truncation and padding in the tokenizer.
        self._tokenizer = own = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
        gap = Regex(rf"(?i)\A({'|'.join(map(re.escape, GAPS))})\z")
        steps: list[Any] = [] if formats is None else [Strip(), NFC(), Replace(gap, "")]
        most = min(16 * model.max_seq_length - len(prompt), _MOST_REPEATS)
        steps += [Replace(Regex(rf"\A[\s\S]{{{most}}}\K[\s\S]+"), ""), prompt and Prepend(prompt)]
        own.normalizer = Sequence([step for step in (*steps, own.normalizer) if step])
        tokens = torch.tensor([(one.ids, one.attention_mask) for one in own.encode_batch(_SAMPLES)])
        ids, mask = tokens.unbind(1)
        wanted = model.encode(_SAMPLES, prompt=prompt, normalize_embeddings=True)
        if abs(self(ids, mask).detach().numpy() - wanted)[1:].max() > 1e-4:
            raise refusal("its encoder reads more than the tokens of a prompt and a text.")
        self._empty_length, self._empty = mask[0].sum().numpy(), wanted[0]
        self._traced = trace(self, [ids.numpy(), mask.numpy()], axes=2)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        output = self._model({**self._features, "input_ids": ids, "attention_mask": mask})
        return nn.functional.normalize(output["sentence_embedding"][:, : self._model.truncate_dim])

    def add_to(self, graph: Graph, ids: str, mask: str) -> str:
        """The vectors. An empty text comes without the prompt, and perhaps with no token at all."""
        op, graph.tokenizer = graph.op, self._tokenizer.to_str()
        missing = graph.cast(op("Equal", op("Shape", ids), ints(0)), TensorProto.INT64)
        ids, mask = (op("Pad", x, op("Concat", ints([0, 0]), missing, axis=0)) for x in (ids, mask))
        filled = op("Greater", op("ReduceSum", mask, ints([1])), self._empty_length)
        return op("Where", filled, graph.inline(self._traced, ids, mask), self._empty)
