"""Convert a Llama or SmolLM3 model from safetensors to a quantised GGUF file."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from reread.errors import InputError

Floats = NDArray[np.float32]


_ARCHITECTURES = ("llama", "smollm3")
_LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp knows pre-tokenizers by name, and a wrong one spoils the output without any error.
_PRE_TOKENIZERS: dict[tuple[str, ...], str] = {
    ("Digits", "ByteLevel"): "smollm",
    ("ByteLevel",): "gpt-2",
    (_LLAMA3_SPLIT, "ByteLevel"): "smaug-bpe",
}
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_BLOCK = 32  # Quantisation works on runs of this many weights.
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Description:
    """The files of a repository that describe the model, which is everything but its weights."""

    name: str
    config: Mapping[str, Any]
    tokenizer: Mapping[str, Any]
    tokenizer_config: Mapping[str, Any]
    template: str

    def metadata(self) -> dict[str, Any]:
        """Return the GGUF keys. Refuse a model that would not be converted faithfully."""
        config = self.config
        rope = config.get("rope_parameters") or {}
        if (architecture := config.get("model_type")) not in _ARCHITECTURES:
            raise self.unsupported(f"its architecture is {architecture}, not {' or '.join(_ARCHITECTURES)}")
        if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
            raise self.unsupported("it scales its rotary positions")
        if config.get("quantization_config") or config.get("attention_bias") or config.get("mlp_bias"):
            raise self.unsupported("its weights are quantised or have biases")
        layers = config["num_hidden_layers"]
        # llama.cpp always leaves the rotary positions out of every fourth layer of a SmolLM3 model.
        rotary = [int((layer + 1) % 4 > 0) for layer in range(layers)]
        if architecture == "smollm3" and config.get("no_rope_layers", rotary) != rotary:
            raise self.unsupported("its layers without rotary positions are not every fourth one")
        heads = config["num_attention_heads"]
        head_size = config.get("head_dim") or config["hidden_size"] // heads
        sizes = {
            "context_length": config["max_position_embeddings"],
            "embedding_length": config["hidden_size"],
            "feed_forward_length": config["intermediate_size"],
            "block_count": layers,
            "attention.head_count": heads,
            "attention.head_count_kv": config.get("num_key_value_heads", heads),
            "attention.key_length": head_size,
            "attention.value_length": head_size,
            "attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
            "rope.dimension_count": head_size,
            "rope.freq_base": float(config.get("rope_theta") or rope.get("rope_theta", 10_000)),
        }
        return {
            "general.architecture": architecture,
            "general.name": self.name,
            **{f"{architecture}.{key}": value for key, value in sizes.items()},
            **self._vocabulary(),
        }

    def unsupported(self, reason: str) -> InputError:
        return InputError(
            f"{self.name} has no GGUF file, and reread cannot convert it: {reason}. "
            f"Name a GGUF build of it instead; such repositories usually end in -GGUF."
        )

    def _vocabulary(self) -> dict[str, Any]:
        model, splitter = self.tokenizer["model"], self.tokenizer.get("pre_tokenizer") or {}
        steps = tuple(
            step.get("pattern", {}).get("Regex") or step.get("type", "")
            for step in splitter.get("pretokenizers", [splitter])
        )
        pre_tokenizer = _PRE_TOKENIZERS.get(steps)
        if pre_tokenizer == "smaug-bpe" and model.get("ignore_merges"):
            pre_tokenizer = "llama-bpe"  # It splits alike, but never splits a word that is in the vocabulary.
        if model.get("type") != "BPE" or not pre_tokenizer:
            raise self.unsupported("its kind of tokenizer is not supported")
        ids = dict(model["vocab"])
        tokens = [f"[PAD{index}]" for index in range(self.config["vocab_size"])]
        kinds = [gguf.TokenType.UNUSED] * len(tokens)
        for text, index in ids.items():
            tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
        for added in self.tokenizer.get("added_tokens", ()):
            ids[added["content"]], tokens[added["id"]] = added["id"], added["content"]
            kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        keys = {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": pre_tokenizer,
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.token_type": [int(kind) for kind in kinds],
            "tokenizer.ggml.merges": [m if isinstance(m, str) else " ".join(m) for m in model["merges"]],
            "tokenizer.ggml.add_bos_token": bool(self.tokenizer_config.get("add_bos_token")),
            "tokenizer.chat_template": self.template,
        }
        for role in ("bos", "eos"):
            if token := self.tokenizer_config.get(f"{role}_token"):
                text = token if isinstance(token, str) else token["content"]
                keys[f"tokenizer.ggml.{role}_token_id"] = ids[text]
        return keys


def _blocks(tensor: LocalTensor, rows: int) -> Iterator[Floats]:
    """Read a tensor `rows` rows at a time. The `safetensors` package cannot give bfloat16 to numpy."""
    with tensor.data_range.filename.open("rb") as file:
        file.seek(tensor.data_range.offset)
        for first in range(0, tensor.shape[0], rows):
            shape = (min(rows, tensor.shape[0] - first), *tensor.shape[1:])
            values = np.fromfile(file, _STORED_AS[tensor.dtype], math.prod(shape))
            if tensor.dtype == "BF16":  # A bfloat16 is the upper half of a float32.
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield values.astype(np.float32, copy=False).reshape(shape)


def write_gguf(
    description: Description,
    weights: Sequence[Path],
    target: Path,
    quantisation: str = "Q8_0",
    on_progress: Callable[[float], None] = lambda share: None,
) -> None:
    """Only one tensor is in memory at a time. `on_progress` is given the share that has been written."""
    metadata = description.metadata()
    architecture = metadata.pop("general.architecture")
    writer = gguf.GGUFWriter(target, architecture)
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)

    # Both architectures name their tensors alike. llama.cpp computes `inv_freq` itself.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, metadata[f"{architecture}.block_count"])
    found = (pair for path in weights for pair in SafetensorsLocal(path).tensors.items())
    tensors = {key: tensor for key, tensor in found if not key.endswith("inv_freq")}
    for key, tensor in tensors.items():
        if (name := names.get_name(key, try_suffixes=(".weight",))) is None:
            raise description.unsupported(f"it has an unknown tensor, {key}")
        stored = _stored_type(key, tensor, quantisation)
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, stored))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, stored)

    rotated_heads = {
        "q_proj.weight": metadata[f"{architecture}.attention.head_count"],
        "k_proj.weight": metadata[f"{architecture}.attention.head_count_kv"],
    }
    total, done = sum(math.prod(tensor.shape) for tensor in tensors.values()), 0
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for key, tensor in tensors.items():
            blocks = _blocks(tensor, _ROWS_AT_ONCE)
            if heads := rotated_heads.get(key.partition("self_attn.")[2]):
                blocks = map(_interleave_rotary_pairs, _blocks(tensor, tensor.shape[0] // heads))
            stored = _stored_type(key, tensor, quantisation)
            writer.write_tensor_data(np.concatenate([gguf.quantize(block, stored) for block in blocks]))
            done += math.prod(tensor.shape)
            on_progress(done / total)
    finally:
        writer.close()


def _stored_type(key: str, tensor: LocalTensor, quantisation: str) -> gguf.GGMLQuantizationType:
    if len(tensor.shape) != 2 or tensor.shape[1] % _BLOCK:
        return gguf.GGMLQuantizationType.F32
    # The embeddings and the output layer lose the most accuracy at four bits.
    if key.endswith(("embed_tokens.weight", "lm_head.weight")):
        return gguf.GGMLQuantizationType.Q8_0
    return gguf.GGMLQuantizationType[quantisation]


def _interleave_rotary_pairs(head: Floats) -> Floats:
    """transformers pairs row i of a head with row i + half, but llama.cpp pairs neighbouring rows."""
    return head.reshape(2, -1, head.shape[1]).swapaxes(0, 1).reshape(head.shape)
