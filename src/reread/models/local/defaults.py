"""The models that reread knows, and the settings that suit each of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reread.models.local.shape import ModelShape

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
# The default's GGUF build on the hub. Its shape is recorded here so that a dry run needs no network.
DEFAULT_BUILD, DEFAULT_FILE = "ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q4_K_M.gguf"
DEFAULT_SHAPE = ModelShape(window=65_536, token_bytes=73_728, weight_bytes=1_915_305_312, reasons=True)
TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class ModelDefaults:
    """The user's settings replace these."""

    sampling: Mapping[str, Any] = field(default_factory=dict)
    max_output: int | None = None
    max_thinking: int | None = None
    traces: int = 5
    trace_chars: int | None = None
    trace_stop: str = ""
    rereads: bool = True
    digits_per_token: int | None = None
    template: Path | None = None  # This replaces the chat template in the model's file.
    quantisation: str = "Q8_0"  # This applies if the model has to be converted.


_DEFAULTS = {
    # The sampling is the model card's. The limits keep an answer to minutes on a CPU.
    DEFAULT: ModelDefaults(
        sampling={"temperature": 0.6, "top_p": 0.95},
        max_output=2048,
        max_thinking=160,
        traces=2,
        trace_stop="</think>",
        rereads=False,  # In docs/studies.md, one pass with the question first did as well.
        digits_per_token=3,
        template=Path(__file__).with_name("smollm3.jinja"),
        quantisation="Q4_0",
    ),
    # A model this small drifts when it samples freely, and loops when it writes at length. The `dry_`
    # fields penalise repeating a run of tokens, and the bias favours token 2, which ends a reply.
    TINY: ModelDefaults(
        sampling={
            "temperature": 0.2,
            "top_p": 0.9,
            "dry_multiplier": 0.8,
            "dry_allowed_length": 5,
            "dry_penalty_last_n": 300,  # Only recent text counts, so the model can still quote the document.
            "dry_sequence_breakers": ['"'],  # JSON must repeat its keys, but lists loop across lines.
            "logit_bias": {"2": 4},  # A larger bias leaves the notes empty.
        },
        max_output=512,
        trace_chars=240,
    ),
}


def defaults_for(repo: str, shape: ModelShape | None = None) -> ModelDefaults:
    """Every build of SmolLM3 that thinks gets its defaults, wherever the file came from."""
    if shape and shape.architecture == "smollm3" and shape.reasons:
        return _DEFAULTS[DEFAULT]
    return _DEFAULTS.get(repo, ModelDefaults())
