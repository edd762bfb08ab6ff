"""Model files of a few kilobytes."""

import json

import gguf
import numpy as np


def gguf_bytes(folder, window=4096, template="{{ messages }}", architecture="qwen3"):
    """A header with no tensors."""
    writer = gguf.GGUFWriter(folder / "toy.gguf", architecture)
    writer.add_context_length(window)
    writer.add_block_count(28)
    writer.add_embedding_length(2048)
    writer.add_head_count(16)
    writer.add_head_count_kv(8)
    writer.add_token_list(["a", "<|im_end|>", "<think>"])
    writer.add_token_types([gguf.TokenType.NORMAL, gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED])
    writer.add_string("tokenizer.chat_template", template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return (folder / "toy.gguf").read_bytes()


def llama_repository(**changes):
    """One tensor in bfloat16: two heads of four rows, each row filled with its own number."""
    rows = np.repeat(np.arange(8, dtype="<f4"), 32)
    data = (rows.view("<u4") >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [8, 32], "data_offsets": [0, len(data)]}
    index = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    config = {
        "model_type": "llama",
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "vocab_size": 4,
    }
    tokenizer = {
        "model": {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]},
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": 2, "content": "<end>", "special": True}],
    }
    return {
        "config.json": json.dumps(config | changes).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": b'{"eos_token": "<end>", "chat_template": "{{ messages }}"}',
        "model.safetensors": len(index).to_bytes(8, "little") + index + data,
    }
