"""Remember how fast a model last ran on this machine, and estimate its speed until it has run."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from reread.models.local import machine
from reread.models.local.defaults import DEFAULT_SHAPE
from reread.models.local.installed import SERVER_VARIABLE
from reread.models.local.shape import ModelShape
from reread.models.profile import Speed
from reread.support.files import home, replacing
from reread.support.json_text import digest, dumps, loads

_DEFAULT_SPEED = Speed(prompt=18, output=7, measured=False)  # the default model, on two AVX2 cores
_MOST_CORES = 16  # More cores than this add little.
# With fewer tokens, a call's fixed costs outweigh them.
_LEAST_PROMPT, _LEAST_OUTPUT = 128, 8


class SpeedRecord:
    """One model's last speeds, in a small file. A missing or damaged file only means an estimate."""

    def __init__(self, name: str, shape: ModelShape) -> None:
        self._shape, self._cores = shape, machine.cores()
        key = digest([name, shape.token_bytes, self._cores, os.environ.get(SERVER_VARIABLE, "")])
        self._path = home() / "models" / f"{key}.speed"

    def speed(self) -> Speed:
        """Return the speeds last seen, with an estimate for any that has not been seen."""
        seen = self._seen()
        lighter = DEFAULT_SHAPE.weight_bytes / max(self._shape.weight_bytes, 1)
        wider = min(self._cores, _MOST_CORES) / 2
        return Speed(
            prompt=seen.get("prompt", _DEFAULT_SPEED.prompt * lighter * wider),
            # Writing waits for memory, so it gains less from more cores.
            output=seen.get("output", _DEFAULT_SPEED.output * lighter * min(wider, math.sqrt(wider))),
            measured=len(seen) == 2,
        )

    def save(self, timings: Mapping[str, Any], samples: int) -> None:
        """Keep the speeds in llama.cpp's `timings` of one call, if the call was large enough to show them."""
        speeds = {}
        if timings.get("prompt_n", 0) >= max(_LEAST_PROMPT, timings.get("cache_n", 0)):
            speeds["prompt"] = timings.get("prompt_per_second")
        if timings.get("predicted_n", 0) >= _LEAST_OUTPUT and samples == 1:  # Samples slow each other.
            speeds["output"] = timings.get("predicted_per_second")
        if seen := _valid(speeds):
            with suppress(OSError), replacing(self._path) as partial:
                partial.write_bytes(dumps(self._seen() | seen))

    def _seen(self) -> dict[str, float]:
        try:
            return _valid(dict(loads(self._path.read_bytes())))
        except (OSError, ValueError, TypeError):
            return {}


def _valid(speeds: Mapping[str, Any]) -> dict[str, float]:
    rates = {kind: speeds.get(kind) for kind in ("prompt", "output")}
    return {kind: n for kind, n in rates.items() if isinstance(n, int | float) and 0 < n < math.inf}
