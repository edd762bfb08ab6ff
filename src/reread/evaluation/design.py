"""Turn a user's arguments into a run's problems, models and conditions, and check them against its folder."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from reread.benchmarks.base import BENCHMARKS, find_benchmark
from reread.benchmarks.loading import Selection
from reread.errors import InputError
from reread.evaluation import stored_format
from reread.evaluation.conditions import (
    DEFAULTS,
    LEDGER,
    OWN_MODEL,
    Condition,
    as_text,
    dashed,
    label_of,
    parse_condition,
)
from reread.evaluation.grading import UNJUDGED, failure_kind
from reread.evaluation.locked_settings import data_changes, locked_data, locked_settings, setting_changes
from reread.evaluation.models import ANSWERER, JUDGE, ChosenModel, check_models, judge_options, with_thinking
from reread.evaluation.presets import apply_preset
from reread.evaluation.records import JUDGE_METRIC, ConditionFacts, RunFacts, check_metric
from reread.evaluation.run_store import NAME, RunStore
from reread.evaluation.settings import EvalSettings
from reread.evaluation.workload import Workload
from reread.ledger.tracking.chunks import ENGINE_NEEDS
from reread.method.problem import Problem
from reread.method.segments import local_prompt_tokens
from reread.models.options import ModelOptions, Notify
from reread.planning.calls import Plan
from reread.prompts import Prompts, replaced_prompts
from reread.settings import METHOD_DEFAULTS, Settings, options_used_by

Todo = list[tuple[Condition, list[int]]]
"""Conditions, each with the repeats that it has still to answer."""

_JUDGE_PROMPT_TOKENS = 2000
_MODEL_FLAGS = ("effort", "temperature", "top_p", "max_output", "window", "reasoning", "max_thinking")


class Design:
    """Making one raises `InputError` for anything that would stop the run. Only `record` writes."""

    def __init__(
        self, benchmark: str, folder: Path, given: Mapping[str, Any], notify: Notify, stack: ExitStack
    ) -> None:
        self.benchmark, self.folder = find_benchmark(benchmark), folder
        self.own, rest = EvalSettings.split(apply_preset(benchmark, given, stack))
        # The options that Trace as State does not use are checked by the conditions that do.
        others = [name for name in METHOD_DEFAULTS if name not in options_used_by(Settings().strategy)]
        self.settings = Settings.of(rest | dict.fromkeys(others))
        self.prompts = self.settings.prompts
        self.metrics = (JUDGE_METRIC,) * (self.own.judge is not None) + self.benchmark.metrics
        chosen = {name: rest[name] for name in METHOD_DEFAULTS if rest.get(name) is not None}
        self._defaults = DEFAULTS | chosen | {"trace_model": self.settings.trace_model or OWN_MODEL}
        typed = [parse_condition(text, self._defaults, self.own.repeats) for text in self.own.strategies]
        for name in (name for name in (*others, "trace_model") if self._defaults[name] != DEFAULTS[name]):
            if not any(each.options.get(name) == self._defaults[name] for each in typed):
                raise InputError(f"None of these strategies has a use for `{name}`. Drop it, or add one.")
        self._check_arguments()

        own = self.own
        selection = Selection(own.data, own.bins, own.subsets, own.needles, own.limit, own.document)
        examples = self.benchmark.load(selection, self.prompts, notify)
        self.workload = stack.enter_context(closing(Workload(examples)))
        golds = {entry.id: entry.gold for entry in self.workload.entries}
        self._data = locked_data(selection, self.benchmark.revision(selection), golds)
        self._check_peers(typed)

        self._chosen_models: dict[str, ChosenModel] = {}
        self._typed = self._choose_models(typed)
        self._locked = locked_settings(
            benchmark, self._chosen_models, self._used_prompts(), self._trace_cap()
        )
        self._no_results = stack.enter_context(closing(RunStore(None)))
        has_run = (folder / NAME).is_file()
        self.resume(stack.enter_context(closing(RunStore(folder))) if has_run else self._no_results)

    def resume(self, store: RunStore) -> None:
        """Build on a folder's results, unless they were made with other settings."""
        changes = list(setting_changes(store.setting("pins", {}), self._locked))
        changes = changes or list(data_changes(store.setting("data", self._data), self._data))
        if changes and store.has_replies():
            raise InputError(
                f"{self.folder} holds a run with other settings: {'; '.join(changes)}. Nothing was changed. "
                "Go back to those settings, or give `run` a new folder."
            )
        # Until a model has replied, a mistyped setting or a server that rejected everything may be mended.
        was_rejected = not store.has_replies() and set(map(failure_kind, store.errors())) == {"blocked"}
        self.earlier = self._no_results if changes or was_rejected else store
        limits = self.earlier.setting("limits", {})
        self.models = {role: each.with_limits(limits.get(role)) for role, each in self._chosen_models.items()}
        self.profiles = {role: model.profile for role, model in self.models.items()}
        self.judge = self.profiles[JUDGE].name if JUDGE in self.profiles else ""
        distinct: dict[str, Condition] = {}
        for condition in map(self._resolved, self._typed):
            distinct.setdefault(condition.key, condition)
            if budget := condition.options["max_thinking"]:
                self.profiles[condition.answerer] = with_thinking(self.profiles[ANSWERER], budget)
            if condition.strategy.sweeps:  # Planning a sweep refuses segments that cannot fit the window.
                self.plan(self.workload.example(self.workload.entries[0]).problem, condition)
        self.conditions = list(distinct.values())

    def todo(self, store: RunStore, problem: str) -> Todo:
        """A repeat is left to do if it has no answer, or only a transient fault."""
        done = {
            (key, repeat)
            for key, repeat, judge, status in store.statuses(problem)
            if judge == self.judge and status not in (UNJUDGED, "transient")
        }
        todo = [(c, [r for r in range(c.repeats) if (c.key, r) not in done]) for c in self.conditions]
        return [(condition, repeats) for condition, repeats in todo if repeats]

    def plan(self, problem: Problem, condition: Condition, questions: int = 1) -> Plan:
        """Return the calls that `ask` would make for one answer. Raise `InputError` if they do not fit."""
        profiles = self.profiles[condition.answerer], self.profiles[condition.tracer]
        plan = Plan(
            [problem] * questions, condition.settings(self.prompts), *profiles, share_reread=questions > 1
        )
        if questions == 1:  # A shared block that does not fit falls back to one for each question.
            plan.check_fit()
        return plan

    def record(self, store: RunStore) -> None:
        """Make this command the folder's latest. The report shows its problems under every condition."""
        before = self.earlier.setting("outline", {"conditions": [], "facts": {"prices": {}}})
        defaults = self._resolved(Condition("", "trace-as-state", self._defaults)).options
        known = {
            old.key: replace(old, label=label_of(old.name, old.differences(defaults)))
            for old in stored_format.decode_conditions(before)
        } | {condition.key: condition for condition in self.conditions}
        outline = stored_format.encode_outline(
            self._facts(defaults, stored_format.decode_prices(before["facts"])),
            [(condition, self._describe(condition, defaults, known)) for condition in known.values()],
            [condition.key for condition in self.conditions],
            [entry.facts for entry in self.workload.entries],
        )
        limits = {role: model.limits for role, model in self.models.items() if model.is_local}
        golds = self.earlier.setting("data", self._data)["golds"] | self._data["golds"]
        values = {
            "outline": outline,
            "data": self._data | {"golds": golds},
            "pins": self._locked | self.earlier.setting("pins", {}),
            "limits": limits | self.earlier.setting("limits", {}),
            "metric": self.own.metric or self.earlier.setting("metric"),
        }
        with store.transaction():
            if self.earlier is not store:
                store.forget_results()
            for name, value in values.items():
                store.set(name, value)

    def _check_arguments(self) -> None:
        if self.own.judge is not None and (self.benchmark.name != "qa" or self.own.judge == ""):
            raise InputError("`judge` names a model, and is for qa. The other benchmarks have exact scorers.")
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Give `run` a folder.")
        check_metric(self.own.metric, self.metrics)

    def _check_peers(self, conditions: list[Condition]) -> None:
        sizes = Counter(entry.facts.subset for entry in self.workload.entries)
        subset = min(sizes, key=sizes.__getitem__)
        if sizes[subset] < 2 and any(condition.name == "random-trace" for condition in conditions):
            raise InputError(
                f"random-trace uses another problem of the same subset, and {subset} has only one. "
                "Raise `limit`, add problems, or leave that strategy out."
            )

    def _choose_models(self, conditions: list[Condition]) -> list[Condition]:
        """Return the conditions with each trace model's full name."""
        settings, models, named = self.settings, self._chosen_models, []
        sizes = [size for condition in conditions for size in self._prompt_sizes(condition)]
        models[ANSWERER] = ChosenModel.of(settings.model, settings.model_options, sizes, settings.traces)
        for condition in conditions:
            if (choice := condition.options.get("trace_model", OWN_MODEL)) != OWN_MODEL:
                options = settings.trace_options if choice == settings.trace_model else ModelOptions()
                model = ChosenModel.of(choice, options, self._prompt_sizes(condition), settings.traces)
                models.setdefault(model.profile.name, model)
                condition = condition.changed(trace_model=model.profile.name)
                if choice == settings.trace_model:
                    self._defaults["trace_model"] = model.profile.name
            named.append(condition)
        if (judge := self.own.judge) is not None:
            options = judge_options(judge, ModelOptions.of(self.own.judge_options), models[ANSWERER])
            models[JUDGE] = ChosenModel.of(judge, options, [_JUDGE_PROMPT_TOKENS], 1)
        check_models(models, settings.max_cost, keys=False)
        return named

    def _prompt_sizes(self, condition: Condition) -> list[int]:
        """Return the room that a local engine needs for each problem, with any further thinking."""
        entries, settings = self.workload.entries, condition.settings(self.prompts)
        sizes = [entry.tokens * max(1, condition.strategy.layout.count("x")) for entry in entries]
        if condition.name == LEDGER:
            sizes = [ENGINE_NEEDS.prompt_tokens]
        elif condition.strategy.sweeps:
            longest = max(entries, key=lambda entry: len(entry.facts.question))
            sizes = [local_prompt_tokens(self.workload.example(longest).problem, settings)]
        return [size + (condition.options["max_thinking"] or 0) for size in sizes]

    def _resolved(self, condition: Condition) -> Condition:
        """Fill in the counts that the profiles give. Drop a thinking budget that equals the run's."""
        options, answerer = condition.options, self.profiles[ANSWERER]
        counts = Settings.of({name: options.get(name) for name in ("traces", "trace_chars", "agree")})
        return condition.changed(
            traces=counts.trace_count(self.profiles[condition.trace_model]),
            trace_chars=counts.trace_cap(answerer),
            max_thinking=None
            if options["max_thinking"] == answerer.max_thinking
            else options["max_thinking"],
        )

    def _used_prompts(self) -> Prompts:
        """Leave out the prompts that this command never sends, so that a new version may reword them."""
        used = {self.benchmark.name, *["judge"] * (JUDGE in self._chosen_models)}
        used |= {"track" for condition in self._typed if condition.name == LEDGER}
        used |= {name for condition in self._typed if condition.strategy.sweeps for name in ("sweep", "cite")}
        used |= {"cite"} if self.benchmark.name == "links" else set()
        unused = {"tool", "episode", "output", "study", "judge", "track", "sweep", "cite", *BENCHMARKS} - used
        return {name: text for name, text in self.prompts.items() if name.partition("_")[0] not in unused}

    def _trace_cap(self) -> int | None:
        """A local engine's default cap is left out, because `ChosenModel.with_limits` keeps it."""
        settings, answerer = self.settings, self._chosen_models[ANSWERER]
        if not any("trace_chars" in condition.options for condition in self._typed):
            return None
        return settings.trace_chars or (None if answerer.is_local else settings.trace_cap(answerer.profile))

    def _describe(
        self, condition: Condition, defaults: Mapping[str, Any], known: Mapping[str, Condition]
    ) -> ConditionFacts:
        profile = self.profiles[ANSWERER]
        arguments = {"model": profile.name} | {name: getattr(self.settings, name) for name in _MODEL_FLAGS}
        if budget := condition.options.get("max_thinking"):
            arguments["max_output"] = with_thinking(profile, budget).output_limit
        arguments |= {"strategy": condition.name} | condition.differences(DEFAULTS)
        flags = []
        for name, value in arguments.items():
            if value is not None:
                flags += [f"--{dashed(name)}"] + [str(value)] * (value is not True)
        always = known.get(condition.changed(agree=None).key) if condition.options.get("agree") else None
        return ConditionFacts(
            condition.label,
            condition.name,
            condition.traces,
            {
                dashed(n): as_text(value)
                for n, value in condition.differences(defaults).items()
                if n != "traces"
            },
            tuple(flags),
            trace_model=condition.trace_model,
            always_rereads=always.label if always else "",
            tool_assisted=condition.name == LEDGER,
            eval_only=condition.strategy.eval_only,
        )

    def _facts(self, defaults: Mapping[str, Any], old_prices: Mapping[str, Any]) -> RunFacts:
        profile, prices, revision = self.profiles[ANSWERER], dict(old_prices), self._data["revision"]
        for model in reversed(self.models.values()):
            prices[model.profile.name] = model.profile.price or prices.get(model.profile.name)
        run = Condition("", "", defaults)
        settings = run.differences(DEFAULTS) | {"trace_model": None}
        settings |= {name: profile.fields.get(name) for name in ("temperature", "top_p")}
        settings |= {
            name: getattr(profile, name) or None for name in ("effort", "output_limit", "max_thinking")
        }
        return RunFacts(
            self.benchmark.name,
            profile.name,
            self.metrics,
            self.own.repeats,
            trace_model=run.trace_model,
            judge=self.judge,
            prices=prices,
            prompts_replaced=tuple(replaced_prompts(self.prompts)),
            data=self.own.data.name if self.own.data else revision.partition("@")[0],
            data_revision=revision,
            settings={name: str(value) for name, value in settings.items() if value is not None},
        )
