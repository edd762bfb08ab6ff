"""Run a small BERT cross-encoder with numpy. It scores how well a text answers a query."""

import json
import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from threadpoolctl import threadpool_limits
from tokenizers import Tokenizer, Truncation

from reread.models.local.machine import cores

Floats = NDArray[np.float32]

FILES = ("config.json", "tokenizer.json", "model.safetensors")
_TRUNCATION = Truncation(max_length=384)
_scoring = threading.Lock()  # The limit on numpy's threads holds for the whole process.


class CrossEncoder:
    def __init__(self, config: Path, tokenizer: Path, weights: Path) -> None:
        self._config = json.loads(config.read_bytes())
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self._weights = {name.removeprefix("bert."): value for name, value in load_file(weights).items()}
        self._score("", "")  # Another kind of model fails here, and not in the middle of a search.

    def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        """Score each text alone and on one thread, so that its score is the same on any number of cores."""
        with _scoring, threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as threads:
            return list(threads.map(lambda text: self._score(query, text), texts))

    def _score(self, query: str, text: str) -> float:
        pair = [each.encode(errors="replace").decode() for each in (query, text)]  # It refuses surrogates.
        tokens = self._tokenizer.encode(pair, encode_special_tokens=True, truncation=_TRUNCATION)
        inputs = {"word": tokens.ids, "token_type": tokens.type_ids, "position": range(len(tokens.ids))}
        parts = [self._weights[f"embeddings.{name}_embeddings.weight"][ids] for name, ids in inputs.items()]
        states = self._norm("embeddings", np.sum(parts, axis=0))
        for number in range(layers := self._config["num_hidden_layers"]):
            # Only the first token's state is read from the last layer.
            states = self._layer(
                f"encoder.layer.{number}", states[: 1 if number == layers - 1 else None], states
            )
        return float(self._dense("classifier", np.tanh(self._dense("pooler.dense", states)))[0, 0])

    def _layer(self, name: str, wanted: Floats, states: Floats) -> Floats:
        heads = self._config["num_attention_heads"]
        queries, keys, values = (
            self._dense(f"{name}.attention.self.{role}", each).reshape(len(each), heads, -1).swapaxes(0, 1)
            for role, each in (("query", wanted), ("key", states), ("value", states))
        )
        attention = queries / math.sqrt(keys.shape[-1]) @ keys.swapaxes(1, 2)
        attention = np.exp(attention - attention.max(axis=-1, keepdims=True))
        mixed = (attention @ values / attention.sum(axis=-1, keepdims=True)).swapaxes(0, 1)
        attended = self._dense(f"{name}.attention.output.dense", mixed.reshape(wanted.shape))
        states = self._norm(f"{name}.attention.output", wanted + attended)
        wide = self._dense(f"{name}.intermediate.dense", states)
        # This is the usual approximation of GELU, because numpy has no error function.
        wide *= 0.5 + 0.5 * np.tanh(wide * (0.79788456 + 0.03567741 * wide * wide))
        return self._norm(f"{name}.output", states + self._dense(f"{name}.output.dense", wide))

    def _dense(self, name: str, states: Floats) -> Floats:
        result: Floats = states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, states: Floats) -> Floats:
        spread = np.sqrt(states.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        scaled = (states - states.mean(axis=-1, keepdims=True)) / spread
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        result: Floats = scaled * weight + bias
        return result
