"""Turn a user's arguments into a run's problems, models and conditions, and check them against its folder."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from reread.asking.planning.calls import Plan
from reread.benchmarks.base import Example, Selection, find_benchmark
from reread.errors import InputError, explained_os_errors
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
from reread.evaluation.metrics import OWN_METRICS
from reread.evaluation.models import ANSWERER, JUDGE, ChosenModel, check_models, with_thinking
from reread.evaluation.presets import apply_preset
from reread.evaluation.records import JUDGE_METRIC, ConditionFacts, RunFacts, check_metric
from reread.evaluation.run_store import (
    NAME,
    OLD_OUTLINE,
    Json,
    RunStore,
    decode_facts,
    encode_condition,
    encode_facts,
)
from reread.evaluation.settings import EvalSettings
from reread.evaluation.workload import Entry, Workload
from reread.ledger.tracking.chunks import ENGINE_REQUIREMENTS
from reread.method.problem import Problem
from reread.models.guards.budget import Budget
from reread.models.options import ModelOptions, Notify
from reread.prompts import replaced_prompts
from reread.selection import SELECTORS
from reread.settings import METHOD_DEFAULTS, Settings, options_used_by
from reread.strategies import STRATEGIES

Todo = list[tuple[Condition, list[int]]]
"""Conditions, each with the repeats that it has still to answer."""

_JUDGE_PROMPT_TOKENS = 2000
_TMPDIR_REMEDY = "Set TMPDIR to a folder with room."
_LOCKED = "pins"  # Existing runs hold their locked settings under this name.
# The run's `Settings` has the default strategy, which would refuse these. Each condition checks its own.
_OTHER_OPTIONS = [
    name for name in METHOD_DEFAULTS if name not in options_used_by(STRATEGIES["trace-as-state"])
]
_MODEL_FLAGS = ("effort", "temperature", "top_p", "max_output", "window", "reasoning", "max_thinking")


class Design:
    """Making one raises `InputError` for anything that would stop the run. Only `record` writes."""

    def __init__(
        self, benchmark: str, folder: Path, given: Mapping[str, Any], notify: Notify, stack: ExitStack
    ) -> None:
        """`stack` closes the temporary files and the stores that the design opens."""
        self.benchmark, self.folder, self.notify = find_benchmark(benchmark), folder, notify
        own, rest = EvalSettings.split(apply_preset(benchmark, given, stack))
        self.eval_settings, self.settings = own, Settings.of(rest | dict.fromkeys(_OTHER_OPTIONS))
        self.prompts = self.settings.prompts
        self.metrics = (JUDGE_METRIC,) * (own.judge is not None) + self.benchmark.metrics
        # A condition takes from these each option that it does not set itself.
        self._run_options = DEFAULTS | {
            name: value for name, value in rest.items() if name in METHOD_DEFAULTS
        }
        self._run_options["trace_model"] = self.settings.trace_model or OWN_MODEL
        self._requested = [
            parse_condition(text, self._run_options, own.repeats, self.prompts) for text in own.strategies
        ]
        self._check_arguments()
        self._no_results = stack.enter_context(closing(RunStore(None)))
        has_run = (folder / NAME).is_file()
        store = stack.enter_context(closing(RunStore(folder))) if has_run else self._no_results
        # Version 1 gave a selector the joined context as one nameless document, and read no row's history.
        self._old_selectors = {each.strategy.selector for each in store.conditions(OLD_OUTLINE).values()}

        selection = Selection(
            own.data, own.bins, own.subsets, own.needles, own.limit, own.document, own.in_order
        )
        selection = replace(selection, ignores_history=bool(self._old_selectors))
        examples = self.benchmark.load(selection, self.prompts, notify)
        with explained_os_errors("Cannot keep the problems in a temporary file", _TMPDIR_REMEDY):
            self.workload = Workload(examples, stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
            for name, condition in {each.first_wording: each for each in self._requested}.items():
                if name:
                    examples = self.benchmark.load(
                        selection, condition.settings(self.prompts).prompts, notify
                    )
                    self.workload.add_wording(name, examples)
        self.revision = self.benchmark.revision(selection)
        self._data = locked_data(selection, self.revision, self.workload.entries)
        self._check_peers()

        self._models = self._choose_models()
        check_models(self._models, self.settings.max_cost, keys=False)
        self._locked = locked_settings(benchmark, self._models, self.settings, self._requested)
        self.resume(store)

    def resume(self, store: RunStore) -> None:
        """Build on a folder's results, unless they were made with other settings."""
        changes = list(setting_changes(store.setting(_LOCKED, {}), self._locked))
        changes = changes or list(data_changes(store.setting("data", self._data), self._data))
        if changes and store.has_replies():
            raise InputError(
                f"{self.folder} holds a run with other settings: {'; '.join(changes)}. Nothing was changed. "
                "Go back to those settings, or give `run` a new folder."
            )
        # Until a model has replied, a mistyped setting or a server that rejected everything may be mended.
        was_rejected = not store.has_replies() and set(map(failure_kind, store.errors())) == {"blocked"}
        # `earlier` holds the results that this command goes on from.
        self.earlier = self._no_results if changes or was_rejected else store
        known = [*self.metrics, *self.benchmark.extra_metrics, *self.eval_settings.metrics]
        check_metric(
            self.eval_settings.metric, [*dict.fromkeys(known + self.earlier.setting(OWN_METRICS, []))]
        )
        limits = self.earlier.setting("limits", {})
        self.models = {role: each.with_limits(limits.get(role)) for role, each in self._models.items()}
        self.profiles = {role: model.profile for role, model in self.models.items()}
        self.judge = self.profiles[JUDGE].name if JUDGE in self.profiles else ""
        self.defaults = self._resolved(Condition("", "trace-as-state", self._run_options))
        distinct: dict[str, Condition] = {}
        for condition in map(self._resolved, self._requested):
            distinct.setdefault(condition.key, condition)
            if budget := condition.options["max_thinking"]:
                self.profiles[condition.answerer] = with_thinking(self.profiles[condition.model], budget)
            if not condition.strategy.reads_all:  # Planning refuses a selection that cannot fit the window.
                self.plan(self.example(self.workload.entries[0], condition).problem, condition)
        self.conditions = list(distinct.values())

    def budget(self, spent: float = 0.0) -> Budget:
        """Return what is left of the spending cap, after the command's earlier runs have `spent` some."""
        cap = self.settings.max_cost
        # An answer that was cut short to save money would be scored as the model's failure.
        return Budget(cap and max(0.0, cap - spent), whole_replies=True)

    def todo(self, store: RunStore, problem: str) -> Todo:
        """A repeat is left to do if it has no answer, or only a transient fault."""
        done = {
            (key, repeat)
            for key, repeat, judge, status in store.statuses(problem)
            if judge == self.judge and status not in (UNJUDGED, "transient")
        }
        todo = [(c, [r for r in range(c.repeats) if (c.key, r) not in done]) for c in self.conditions]
        return [(condition, repeats) for condition, repeats in todo if repeats]

    def example(self, entry: Entry, condition: Condition) -> Example:
        """Return the problem as the condition takes it. A selector gets its passages, as in `ask`."""
        entry = self.workload.reworded[name][entry.id] if (name := condition.first_wording) else entry
        example, strategy = self.workload.example(entry), condition.strategy
        problem, prompts, cite = example.problem, condition.settings(self.prompts).prompts, None
        # A whole read needs passages only to have its citations measured. They do not change its prompt.
        needs_passages = (
            example.evidence if strategy.reads_all else strategy.selector not in self._old_selectors
        )
        if problem.passages or not needs_passages:
            return example
        if not strategy.reads_all:
            cite = prompts["cite_instruction"] + f" {prompts['cite_before_format']}" * bool(problem.closing)
        return replace(example, problem=replace(problem, passages=self.workload.passages(entry), cite=cite))

    def plan(self, problem: Problem, condition: Condition, questions: int = 1) -> Plan:
        """Return the calls that `ask` would make for one answer. Raise `InputError` if they do not fit."""
        profiles = self.profiles[condition.answerer], self.profiles[condition.tracer]
        budget = condition.options["max_thinking"] or self.settings.max_thinking
        settings = condition.changed(max_thinking=budget).settings(self.prompts)
        plan = Plan([problem] * questions, settings, *profiles, share_reread=questions > 1)
        if questions == 1:  # A shared block that does not fit falls back to one for each question.
            plan.check_fit()
        return plan

    def record(self, store: RunStore) -> None:
        """Make this command the folder's latest."""
        limits = {role: model.limits for role, model in self.models.items() if model.is_local}
        golds = self.earlier.setting("data", self._data)["golds"] | self._data["golds"]
        values = {
            "outline": self._outline(),
            "data": self._data | {"golds": golds},
            _LOCKED: self._locked | self.earlier.setting(_LOCKED, {}),
            "limits": limits | self.earlier.setting("limits", {}),
            "metric": self.eval_settings.metric or self.earlier.setting("metric"),
        }
        with store.transaction(write=True):
            if self.earlier is not store:
                store.forget_results()
            for name, value in values.items():
                store.put_setting(name, value)

    def _outline(self) -> Json:
        """Tell the report what was run. Earlier conditions stay, named by how they differ from now."""
        known = {
            key: replace(old, label=label_of(old.name, old.differences(self.defaults.options)))
            for key, old in self.earlier.conditions().items()
        } | {condition.key: condition for condition in self.conditions}
        pairs = [[encode_condition(c), asdict(_condition_facts(self, c, known))] for c in known.values()]
        return {
            "facts": encode_facts(_run_facts(self, known.values())),
            "conditions": pairs,
            "asked": [condition.key for condition in self.conditions],
            "problems": [asdict(entry.facts) for entry in self.workload.entries],
        }

    def _check_arguments(self) -> None:
        for name in (*_OTHER_OPTIONS, "trace_model"):
            value = self._run_options[name]
            if value != DEFAULTS[name] and all(each.options.get(name) != value for each in self._requested):
                raise InputError(f"None of these strategies has a use for `{name}`. Drop it, or add one.")
        if self.eval_settings.judge is not None and (
            self.benchmark.name != "qa" or self.eval_settings.judge == ""
        ):
            raise InputError("`judge` names a model, and is for qa. The other benchmarks have exact scorers.")
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Give `run` a folder.")
        for name in (JUDGE_METRIC, *self.metrics, *self.benchmark.extra_metrics):
            if name in self.eval_settings.metrics:
                raise InputError(f"{name} is a built-in metric. Give your function another name.")

    def _check_peers(self) -> None:
        sizes = Counter(entry.facts.subset for entry in self.workload.entries)
        subset = min(sizes, key=sizes.__getitem__)
        if sizes[subset] < 2 and any(condition.name == "random-trace" for condition in self._requested):
            raise InputError(
                f"random-trace uses another problem of the same subset, and {subset} has only one. "
                "Raise `limit`, add problems, or leave that strategy out."
            )

    def _choose_models(self) -> dict[str, ChosenModel]:
        """Return the models by role, and give each condition's trace model its full name."""
        settings = self.settings
        sizes = [size for condition in self._requested for size in self._prompt_sizes(condition)]
        models = {ANSWERER: ChosenModel.of(settings.model, settings.model_options, sizes, settings.traces)}
        for condition in self._requested:
            if (effort := condition.options["effort"]) not in (None, models[ANSWERER].profile.effort):
                if models[ANSWERER].is_local:  # Each effort is opened apart, and would start another engine.
                    raise InputError(f"{condition.label}: on a local model, vary max-thinking instead.")
                options = replace(settings.model_options, effort=effort)
                models[condition.model] = ChosenModel.of(settings.model, options, sizes, settings.traces)
        for index, condition in enumerate(self._requested):
            if (choice := condition.options.get("trace_model", OWN_MODEL)) != OWN_MODEL:
                is_named = choice == settings.trace_model
                options = settings.trace_options if is_named else settings.options_for(choice, ModelOptions())
                model = ChosenModel.of(choice, options, self._prompt_sizes(condition), settings.traces)
                models.setdefault(model.profile.name, model)
                self._requested[index] = condition.changed(trace_model=model.profile.name)
                if is_named:
                    self._run_options["trace_model"] = model.profile.name
        if (judge := self.eval_settings.judge) is not None:
            options = settings.options_for(judge, ModelOptions.of(self.eval_settings.judge_options))
            models[JUDGE] = ChosenModel.of(judge, options, [_JUDGE_PROMPT_TOKENS], 1)
        return models

    def _prompt_sizes(self, condition: Condition) -> list[int]:
        """Return the room that a local engine needs for each problem, with any further thinking."""
        entries, settings = self.workload.entries, condition.settings(self.prompts)
        sizes = [entry.tokens * condition.strategy.context_copies for entry in entries]
        if condition.name == LEDGER:
            sizes = [ENGINE_REQUIREMENTS.prompt_tokens]
        elif not condition.strategy.reads_all:
            longest = max(entries, key=lambda entry: len(entry.facts.question))
            selector = SELECTORS[condition.strategy.selector]
            sizes = [selector.requirements(self.example(longest, condition).problem, settings).prompt_tokens]
        return [size + (condition.options["max_thinking"] or 0) for size in sizes]

    def _resolved(self, condition: Condition) -> Condition:
        """Fill in the counts that the profiles give. Drop an effort or a budget that equals the run's."""
        answerer, budget, effort = (
            self.profiles[ANSWERER],
            *map(condition.options.get, ("max_thinking", "effort")),
        )
        # On a local model, a search's first passes think only if the user has given a budget.
        usual = (
            self.settings.max_thinking if condition.strategy.selector == "search" else answerer.max_thinking
        )
        counts = Settings.of(
            {name: condition.options.get(name) for name in ("traces", "trace_chars", "agree")}
        )
        return condition.changed(
            traces=counts.trace_count(self.profiles[condition.trace_model]),
            trace_chars=counts.trace_cap(answerer),
            max_thinking=None if budget == usual else budget,
            effort=None if effort == answerer.effort else effort,
        )


def _run_facts(design: Design, conditions: Iterable[Condition]) -> RunFacts:
    profile, before = design.profiles[ANSWERER], design.earlier.setting("outline")
    prices = dict(decode_facts(before["facts"]).prices) if before else {}
    for each in reversed(design.profiles.values()):
        prices[each.name] = each.price or prices.get(each.name)
    used = {name for condition in conditions for name in condition.options} - {"trace_model"}
    settings = {name: value for name, value in design.defaults.differences(DEFAULTS).items() if name in used}
    settings |= {name: profile.fields.get(name) for name in ("temperature", "top_p")}
    settings |= {name: getattr(profile, name) or None for name in ("effort", "output_limit", "max_thinking")}
    return RunFacts(
        design.benchmark.name,
        profile.name,
        design.metrics,
        design.eval_settings.repeats,
        trace_model=design.defaults.trace_model,
        judge=design.judge,
        prices=prices,
        prompts_replaced=tuple(replaced_prompts(design.prompts)),
        data=file.name if (file := design.eval_settings.data) else design.revision.partition("@")[0],
        data_revision=design.revision,
        settings={name: str(value) for name, value in settings.items() if value is not None},
    )


def _condition_facts(design: Design, condition: Condition, known: Mapping[str, Condition]) -> ConditionFacts:
    differences = condition.differences(design.defaults.options)
    always = known.get(condition.changed(agree=None).key) if condition.options.get("agree") else None
    return ConditionFacts(
        condition.label,
        condition.name,
        condition.traces,
        {dashed(name): as_text(value) for name, value in differences.items() if name != "traces"},
        _ask_flags(design, condition),
        trace_model=condition.trace_model,
        always_rereads=always.label if always else "",
        tool_assisted=condition.name == LEDGER,
        eval_only=condition.strategy.eval_only,
        first_wording=condition.first_wording,
    )


def _ask_flags(design: Design, condition: Condition) -> tuple[str, ...]:
    profile, flags = design.profiles[ANSWERER], []
    arguments: dict[str, Any] = {"model": profile.name}
    arguments |= {name: getattr(design.settings, name) for name in _MODEL_FLAGS}
    if budget := condition.options.get("max_thinking"):
        arguments["max_output"] = with_thinking(profile, budget).output_limit
    arguments |= {"strategy": condition.name} | condition.differences(DEFAULTS)
    if "prompts" in arguments:
        arguments["prompts"] = arguments["prompts"].rpartition("#")[0]
    for name, value in arguments.items():
        if value is not None:
            flags += [f"--{dashed(name)}"] + [str(value)] * (value is not True)
    return tuple(flags)
