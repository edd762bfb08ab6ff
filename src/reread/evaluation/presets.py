"""Named experiments: the paper's tables and figure, and the studies that docs/studies.md plans."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from reread.benchmarks.graphwalks import generate_parents
from reread.benchmarks.state_traces import Shape
from reread.benchmarks.statebench import Style, generate_statebench
from reread.errors import InputError
from reread.models.options import Notify
from reread.prompts import default_prompts
from reread.support.options import check_count
from reread.support.rows import write_rows

_PLACED = ("trace-append", "trace-as-state")
_CONTROLS = ("majority", "oracle", "question-first", "re2", "answer-feedback", "random-trace", "trace-only")
# Each preset has its benchmarks, and its strategies.
_PRESETS = {
    "table2": (("graphwalks", "mrcr", "qa"), ("first-pass", *_PLACED)),
    "table3": (("graphwalks",), ("first-pass", *_CONTROLS, *_PLACED)),
    "figure2": (("graphwalks",), ("first-pass", *(f"{s}:traces={n}" for s in _PLACED for n in range(1, 6)))),
    "placement": (("graphwalks",), ("first-pass", "question-first", *_PLACED)),
    "state": (("statebench",), ("first-pass", "ledger")),
}
_STUDY_SEED = 1001
_PLACEMENT_THINKING, _PLACEMENT_ANSWER = 160, 128  # tokens a pass


def apply_preset(benchmark: str, given: Mapping[str, Any], stack: ExitStack) -> dict[str, Any]:
    """Return the user's settings over those of their preset. A study's problems last as long as `stack`."""
    given = {name: value for name, value in given.items() if value is not None}
    if (name := given.get("preset")) is None:
        return given
    if "strategies" in given:
        raise InputError("A preset chooses the strategies. Drop `preset` or `strategies`.")
    benchmarks, strategies = _preset(name)
    settings: dict[str, Any] = {"strategies": strategies}
    rows: Iterable[dict[str, Any]]
    if name == "placement":
        check_count("max_thinking", thinking := given.get("max_thinking", _PLACEMENT_THINKING))
        settings["strategies"] += (f"first-pass:max-thinking={2 * thinking}",)
        settings |= {"traces": 1, "max_thinking": thinking, "max_output": thinking + _PLACEMENT_ANSWER}
        rows = generate_parents(25, 3, range(2, 5), 96, _STUDY_SEED, default_prompts())
    elif name == "state":
        shapes = [Shape(length, registers=3, values=10, constants=1) for length in (3, 9)]
        rows = generate_statebench(shapes, Style(), 2, _STUDY_SEED, default_prompts())
    else:
        return settings | given
    if "data" not in given:
        if benchmark not in benchmarks:
            raise InputError(
                f"The preset {name} makes {benchmarks[0]} problems. Give `data` for {benchmark}."
            )
        settings["data"] = Path(stack.enter_context(tempfile.TemporaryDirectory()), f"{name}.jsonl")
        write_rows(settings["data"], rows)
    return settings | {"repeats": 1} | given


def split_preset(
    folder: Path, settings: dict[str, Any], warn: Notify
) -> list[tuple[str, Path, dict[str, Any]]]:
    """Return the benchmark, folder and settings of each run that a preset takes.

    If there are several, each has a folder under `folder`, and may have its data under `data`.
    """
    benchmarks, data = _preset(settings["preset"])[0], settings.get("data")
    if len(benchmarks) == 1:
        return [(benchmarks[0], folder, settings)]
    found = {path.stem: path for path in sorted(data.iterdir())} if data and data.is_dir() else {}
    if data and not found.keys() & set(benchmarks):
        raise InputError(
            "This preset spans several benchmarks, so `data` must be a folder with a file or folder named "
            f"after any of {', '.join(benchmarks)}. To run one of them, name it after `reread eval`."
        )
    if "qa" not in found:
        warn("NUB-1M cannot be downloaded, so it is left out. To add it, put it in a `data` folder as `qa`.")
    elif "judge" not in settings:
        warn("The paper has DeepSeek V4 Pro judge NUB-1M. With no `judge`, its answers are matched as text.")
    parts = []
    for name in (name for name in benchmarks if name != "qa" or name in found):
        foreign = ("judge",) * (name != "qa") + ("needles",) * (name != "mrcr") + ("bins",) * (name == "qa")
        own = {key: value for key, value in settings.items() if not key.startswith(foreign)}
        parts.append((name, folder / name, {**own, "data": found.get(name)}))
    return parts


def _preset(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if name not in _PRESETS:
        raise InputError(f"There is no preset named {name!r}. Choose one of: {', '.join(_PRESETS)}.")
    return _PRESETS[name]
