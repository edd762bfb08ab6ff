import json
import tracemalloc

import gguf
import numpy as np
import pytest

from reread.errors import InputError
from reread.models.local import convert
from tests.models.local.toys import llama_repository

NAMES = ("config", "tokenizer", "tokenizer_config")


def smollm3(tokenizer=None, **config):
    files = llama_repository(model_type="smollm3", num_hidden_layers=4, **config)
    config, words, settings = (json.loads(files[f"{name}.json"]) for name in NAMES)
    return convert.Description("a/b", config, words | (tokenizer or {}), settings, "template")


def safetensors(path, tensors):
    index, data = {}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data) + values.nbytes]
        index[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        data += values.tobytes()
    header = json.dumps(index).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
    return path


def test_smollm3_keeps_its_architecture_and_its_values(tmp_path):
    random = np.random.default_rng(0)
    tensors = {
        "model.embed_tokens.weight": random.standard_normal((5000, 32), np.float32),
        "model.layers.3.mlp.up_proj.weight": random.standard_normal((64, 32), np.float32),
        "model.norm.weight": random.standard_normal(32, np.float32),
    }
    shares = []
    convert.write_gguf(
        smollm3(), [safetensors(tmp_path / "w", tensors)], tmp_path / "m", "Q4_0", shares.append
    )
    written = gguf.GGUFReader(tmp_path / "m")
    assert written.fields["general.architecture"].contents() == "smollm3"
    assert written.fields["smollm3.block_count"].contents() == 4
    assert [(tensor.name, tensor.tensor_type.name) for tensor in written.tensors] == [
        ("token_embd.weight", "Q8_0"),
        ("blk.3.ffn_up.weight", "Q4_0"),
        ("output_norm.weight", "F32"),
    ]
    for tensor, source, error in zip(written.tensors, tensors.values(), (0.02, 0.4, 0), strict=True):
        assert np.abs(gguf.dequantize(tensor.data, tensor.tensor_type) - source).max() <= error
    assert shares == sorted(shares) and shares[-1] == 1


def test_conversion_holds_one_tensor_at_a_time(tmp_path):
    names = [f"model.layers.{n}.mlp.{part}_proj.weight" for n in range(4) for part in ("up", "down", "gate")]
    tensor = np.ones((256, 1024), np.float32)
    weights = safetensors(tmp_path / "w", dict.fromkeys(names, tensor))
    tracemalloc.start()
    try:
        convert.write_gguf(smollm3(), [weights], tmp_path / "m")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < weights.stat().st_size / 2


@pytest.mark.parametrize(("ignore_merges", "name"), [(True, "llama-bpe"), (False, "smaug-bpe")])
def test_the_pre_tokenizer_is_named_by_its_pattern(ignore_merges, name):
    def split_by(pattern):
        steps = [{"type": "Split", "pattern": {"Regex": pattern}}, {"type": "ByteLevel"}]
        model = {"type": "BPE", "vocab": {}, "merges": [], "ignore_merges": ignore_merges}
        return smollm3({"model": model, "pre_tokenizer": {"pretokenizers": steps}}).metadata()

    keys = split_by(convert._LLAMA3_SPLIT)
    assert (keys["tokenizer.ggml.pre"], keys["tokenizer.ggml.add_bos_token"]) == (name, False)
    with pytest.raises(InputError, match="tokenizer is not supported"):
        split_by(r"\w+")


def test_rotary_layers_that_llama_cpp_cannot_follow_are_refused():
    assert smollm3(no_rope_layers=[1, 1, 1, 0]).metadata()
    with pytest.raises(InputError, match="every fourth"):
        smollm3(no_rope_layers=[1, 0, 1, 0]).metadata()
