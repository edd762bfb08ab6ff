"""An arm is one condition of a run: a strategy with its settings, such as `trace-as-state:traces=3`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from reread.errors import InputError
from reread.evaluation.records import Condition
from reread.prompts import Prompts
from reread.settings import Settings
from reread.strategies import STRATEGIES, Strategy, strategy_named

LEDGER = "ledger"
OWN_TRACES = "self"

# Each setting, with the value at which it is off. The two counts are never off.
SETTINGS: dict[str, Any] = {
    "traces": None,
    "trace_chars": None,
    "trace_keep": "head",
    "dedupe": False,
    "distil": False,
    "rounds": 1,
    "agree": None,
    "trace_model": OWN_TRACES,
    "share_reread": False,
}
_OF_METHOD = ("traces", "trace_chars", "trace_keep", "dedupe", "distil", "rounds", "agree")
_NAMES = "|".join(name.replace("_", "[-_]") for name in SETTINGS)
# A model's name holds colons of its own, so it runs up to the next known setting.
_SETTING = re.compile(rf":(trace[-_]model)=(.*?)(?=:(?:{_NAMES})(?:[=:]|$)|$)|:([^:=]*)(?:=([^:]*))?")


@dataclass(frozen=True)
class Arm:
    label: str
    strategy: str
    settings: Mapping[str, Any]  # once resolved, every setting that the strategy has a use for
    repeats: int = 1

    @property
    def key(self) -> str:
        """Equal for two arms that do the same, whatever the run's flags were when each was named."""
        return _label(self.strategy, self.settings)

    @property
    def plan(self) -> Strategy:
        return _plan(self.strategy)

    @property
    def traces(self) -> int:
        return int(self.settings.get("traces", 0))

    @property
    def tracer(self) -> str:
        """The model whose first passes it draws on. Empty for the run's own."""
        name: str = self.settings.get("trace_model", OWN_TRACES)
        return "" if name == OWN_TRACES else name

    @property
    def shares_reread(self) -> bool:
        return bool(self.settings.get("share_reread"))

    @property
    def needs_other_problems(self) -> bool:
        return self.strategy == "random-trace" or self.shares_reread

    def method(self, prompts: Prompts) -> Settings:
        chosen = {name: value for name, value in self.settings.items() if name in _OF_METHOD}
        return Settings(strategy=self.plan, **chosen, prompts=prompts)

    def changed(self, **settings: Any) -> "Arm":
        """With other values for those of the settings that it has."""
        return replace(self, settings={name: settings.get(name, old) for name, old in self.settings.items()})


def parse_arms(strategies: str | Sequence[str], defaults: Mapping[str, Any], repeats: int) -> list[Arm]:
    """The arms as typed, over the run's flags. Counts that nobody chose are still None."""
    typed = strategies.split(",") if isinstance(strategies, str) else strategies
    if not isinstance(typed, Sequence) or not all(isinstance(text, str) for text in typed):
        raise InputError("strategies must be names, such as ['first-pass', 'trace-as-state:traces=3'].")
    arms = [_parse(text.strip(), defaults, repeats) for text in typed if text.strip()]
    if not arms:
        raise InputError("--strategies names no strategy. Try first-pass,trace-as-state.")
    return arms


def describe(
    arms: Sequence[Arm], earlier: Sequence[Arm], defaults: Mapping[str, Any], model_flags: Sequence[str]
) -> list[tuple[Arm, Condition]]:
    """The report's rows. An earlier command's arms are named by how they differ from today's flags."""
    known = {arm.key: replace(arm, label=_label(arm.strategy, _unlike(arm, defaults))) for arm in earlier}
    known |= {arm.key: arm for arm in arms}
    rows = []
    for arm in known.values():
        always = known.get(arm.changed(agree=None).key) if arm.settings.get("agree") else None
        unlike = {_dashed(n): _text(v) for n, v in _unlike(arm, defaults).items() if n != "traces"}
        condition = Condition(
            arm.label,
            arm.strategy,
            arm.traces,
            unlike,
            (*model_flags, "--strategy", arm.strategy, *_flags(arm)),
            trace_model=arm.tracer,
            always_rereads=always.label if always else "",
            tool_assisted=arm.strategy == LEDGER,
            eval_only=arm.plan.eval_only,
        )
        rows.append((arm, condition))
    return rows


def _plan(strategy: str) -> Strategy:
    # The ledger has no layout of its own. Like a plain call, it draws on no first pass.
    return STRATEGIES["first-pass"] if strategy == LEDGER else strategy_named(strategy, in_eval=True)


def _usable(plan: Strategy) -> list[str]:
    places_first_passes = plan.uses_first_passes and bool(plan.layout)
    uses = {
        **dict.fromkeys(("trace_keep", "dedupe", "distil"), plan.uses_traces),
        **dict.fromkeys(("trace_chars", "trace_model"), places_first_passes),
        "traces": plan.uses_first_passes,
        "rounds": plan.uses_traces and not plan.eval_only,
        "agree": plan.uses_first_passes and not plan.eval_only,
        "share_reread": plan.name == "trace-as-state",
    }
    return [name for name in SETTINGS if uses[name]]


def _parse(text: str, defaults: Mapping[str, Any], repeats: int) -> Arm:
    strategy = text.partition(":")[0]
    plan = _plan(strategy)
    usable, own = _usable(plan), {}
    for match in _SETTING.finditer(text, len(strategy)):
        name = (match[1] or match[3]).strip().replace("-", "_")
        if name not in SETTINGS:
            near = get_close_matches(name, SETTINGS, n=1) or SETTINGS
            hint = ", ".join(map(_dashed, near))
            raise InputError(f"{text}: there is no setting named {_dashed(name)!r}. Try {hint}.")
        if name not in usable:
            raise InputError(f"{text}: the strategy {strategy} has no use for {_dashed(name)}.")
        own[name] = _value(text, name, match[2] if match[1] else match[4])
    settings = {name: own.get(name, defaults.get(name, SETTINGS[name])) for name in usable}
    arm = Arm(_label(strategy, own), strategy, settings, repeats if plan.layout else 1)
    try:
        arm.method({})
        if arm.shares_reread and settings["rounds"] > 1:
            raise InputError("a shared reread has one round.")
    except InputError as error:
        raise InputError(f"{text}: {error}") from None
    return arm


def _value(text: str, name: str, typed: str | None) -> Any:
    word = (typed or "").strip()
    if SETTINGS[name] is False:
        if typed is not None and word not in ("on", "true", "off", "false"):
            raise InputError(f"{text}: {_dashed(name)} is on or off, not {word!r}.")
        return word not in ("off", "false")
    if not word:
        raise InputError(f"{text}: {_dashed(name)} needs a value, after an equals sign.")
    if name == "agree" and word == "off":
        return None
    return int(word) if re.fullmatch(r"[0-9]{1,12}", word) and name != "trace_model" else word


def _unlike(arm: Arm, defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in arm.settings.items() if value != defaults.get(name, SETTINGS[name])
    }


def _label(strategy: str, settings: Mapping[str, Any]) -> str:
    parts = (_dashed(name) + ("" if v is True else f"={_text(v)}") for name, v in settings.items())
    return ":".join([strategy, *parts])


def _flags(arm: Arm) -> list[str]:
    flags = []
    for name, value in arm.settings.items():
        if value != SETTINGS[name]:
            flags += [f"--{_dashed(name)}"] + [str(value)] * (value is not True)
    return flags


def _dashed(name: str) -> str:
    return name.replace("_", "-")


def _text(value: Any) -> str:
    return "on" if value is True else "off" if value is None or value is False else str(value)
