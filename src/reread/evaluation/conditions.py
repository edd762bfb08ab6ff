"""A condition is a strategy with its own settings, written as in `trace-as-state:traces=3:distil`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from reread.benchmarks.base import BENCHMARKS
from reread.errors import InputError
from reread.evaluation.records import first_pass_role
from reread.method.many_questions import check_shared_reread
from reread.prompts import Prompts, load_prompts
from reread.settings import METHOD_DEFAULTS, Settings, options_used_by
from reread.strategies import Strategy, strategy_named
from reread.support.files import read_toml
from reread.support.json_text import digest

LEDGER = "ledger"
OWN_MODEL = "self"  # As a trace model, this names the model that answers.
_FOR_ANY_STRATEGY = dict.fromkeys(["max_thinking", "effort", "prompts"])
DEFAULTS = METHOD_DEFAULTS | {"trace_model": OWN_MODEL, "share_reread": False} | _FOR_ANY_STRATEGY
_IN_FIRST_PASSES = (*BENCHMARKS, "cite", "notes", "effort")  # the prefixes of such prompts' names

# Answers are stored under a key that lists these options in this order, and then any others that are set.
_KEY_OPTIONS = "traces trace_chars trace_keep dedupe distil rounds agree trace_model share_reread".split()  # noqa: SIM905
_NAMES = "|".join(name.replace("_", "[-_]") for name in DEFAULTS)
# A model's name or a path holds colons of its own, so it runs up to the next known option.
_OPTION = re.compile(rf":(trace[-_]model|prompts)=(.*?)(?=:(?:{_NAMES})(?:[=:]|$)|$)|:([^:=]*)(?:=([^:]*))?")


@dataclass(frozen=True)
class Condition:
    label: str
    name: str  # the strategy's name, or `ledger`
    options: Mapping[str, Any]  # every option that the strategy uses; `prompts` is FILE#HASH
    repeats: int = 1
    first_wording: str = ""  # a hash of those of its own prompts that change its first passes
    wording: Prompts = field(default_factory=dict)  # its own prompts, which are not stored

    @cached_property
    def key(self) -> str:
        """This is equal for two conditions that do the same, however each of them was written."""
        names = [name for name in _KEY_OPTIONS if name in self.options]
        names += sorted(name for name, value in self.options.items() if value and name not in names)
        options = {**self.options, "prompts": str(self.options.get("prompts")).rpartition("#")[2]}
        return label_of(self.name, {name: options[name] for name in names})

    @cached_property
    def strategy(self) -> Strategy:
        # The ledger has no layout of its own. Like a plain call, it uses no first passes.
        return strategy_named("first-pass" if self.name == LEDGER else self.name, in_eval=True)

    @property
    def traces(self) -> int:
        return int(self.options.get("traces", 0))

    @property
    def trace_model(self) -> str:
        """The trace model's name, which is empty if the model that answers writes the traces."""
        name: str = self.options.get("trace_model", OWN_MODEL)
        return "" if name == OWN_MODEL else name

    @property
    def model(self) -> str:
        """The role of the model that is opened to answer. Another thinking budget needs no other."""
        return first_pass_role("", self.options.get("effort"))

    @property
    def answerer(self) -> str:
        """The role of the model that answers."""
        return first_pass_role("", self.options.get("effort"), self.options.get("max_thinking"))

    @property
    def tracer(self) -> str:
        """The role of the model that makes the first passes."""
        return self.trace_model or self.answerer

    @property
    def first_role(self) -> str:
        """Conditions share their first passes if this is equal."""
        return first_pass_role(self.tracer, None, wording=self.first_wording)

    @property
    def shares_reread(self) -> bool:
        return bool(self.options.get("share_reread"))

    @property
    def needs_other_problems(self) -> bool:
        return self.name == "random-trace" or self.shares_reread

    def settings(self, prompts: Prompts) -> Settings:
        method = {name: value for name, value in self.options.items() if name in METHOD_DEFAULTS}
        method.pop("trace_model", None)  # The run opens it, and finds it by its role.
        method["max_thinking"] = self.options.get("max_thinking")
        return Settings(strategy=self.strategy, prompts={**prompts, **self.wording}, **method)

    def changed(self, **values: Any) -> "Condition":
        """Return the condition with new values for those of the options that it uses."""
        return replace(self, options={name: values.get(name, old) for name, old in self.options.items()})

    def differences(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if value != defaults[name]}


def parse_condition(text: str, defaults: Mapping[str, Any], repeats: int, prompts: Prompts) -> Condition:
    """Read one item of `strategies`. Options that it does not set come from `defaults`."""
    bare = Condition(text, text.partition(":")[0], {})
    strategy, own = bare.strategy, {}
    used = [
        name for name in options_used_by(strategy) if not (strategy.eval_only and name in ("rounds", "agree"))
    ]
    used += ["share_reread"] * (bare.name == "trace-as-state") + [*_FOR_ANY_STRATEGY]
    try:
        for match in _OPTION.finditer(text, len(bare.name)):
            name = (match[1] or match[3]).strip().replace("-", "_")
            if name not in DEFAULTS:
                hint = ", ".join(map(dashed, get_close_matches(name, DEFAULTS, n=1) or DEFAULTS))
                raise InputError(f"There is no setting named {dashed(name)!r}. Try {hint}.")
            if name not in used:
                raise InputError(f"The strategy {bare.name} has no use for {dashed(name)}.")
            own[name] = _parse_value(name, match[2] if match[1] else match[4])
        options = {name: own.get(name, defaults[name]) for name in used}
        condition = Condition(label_of(bare.name, own), bare.name, options, 1 if strategy.votes else repeats)
        condition = _with_wording(condition, prompts) if options["prompts"] else condition
        settings = condition.settings(prompts)
        if condition.shares_reread:
            check_shared_reread(settings)
    except InputError as error:
        raise InputError(f"{text}: {error}") from None
    return condition


def _with_wording(condition: Condition, prompts: Prompts) -> Condition:
    """Read the condition's own prompts. Their text identifies it, so an edited file is a new condition."""
    written = read_toml(Path(path := condition.options["prompts"]).expanduser(), "prompts file")
    load_prompts(written)  # This checks the names.
    wording = {name: text for name, text in written.items() if text != prompts[name]}
    if any(name.startswith("judge") for name in wording):
        raise InputError("One judge scores every condition. Give its prompt to the run's `prompts`.")
    first = {
        k: v for k, v in wording.items() if k.startswith(_IN_FIRST_PASSES) and not k.endswith("preamble")
    }
    whole, first_part = (digest(each)[:12] if each else "" for each in (wording, first))
    condition = condition.changed(prompts=f"{path}#{whole}" if whole else None)
    return replace(condition, first_wording=first_part, wording=wording)


def _parse_value(name: str, typed: str | None) -> Any:
    word = (typed or "").strip()
    if DEFAULTS[name] is False:
        if typed is not None and word not in ("on", "true", "off", "false"):
            raise InputError(f"{dashed(name)} is on or off, not {word!r}.")
        return word not in ("off", "false")
    if not word:
        raise InputError(f"{dashed(name)} needs a value, after an equals sign.")
    if name == "agree" and word == "off":
        return None
    return (
        int(word)
        if re.fullmatch(r"[0-9]{1,12}", word) and name not in ("trace_model", "effort", "prompts")
        else word
    )


def label_of(name: str, options: Mapping[str, Any]) -> str:
    parts = (dashed(key) + ("" if value is True else f"={as_text(value)}") for key, value in options.items())
    return ":".join([name, *parts])


def dashed(name: str) -> str:
    return name.replace("_", "-")


def as_text(value: Any) -> str:
    return "on" if value is True else "off" if value is None or value is False else str(value)
