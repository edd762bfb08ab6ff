"""Turn what the user asked for into a run's arms and models, and check it against its folder."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reread.benchmarks.base import BENCHMARKS, Benchmark
from reread.benchmarks.loading import Selection
from reread.errors import InputError
from reread.evaluation import pins
from reread.evaluation.arms import LEDGER, OWN_TRACES, SETTINGS, Arm, describe
from reread.evaluation.cast import ANSWERER, JUDGE, Role, check_roles, judge_options
from reread.evaluation.grading import JUDGE_METRIC, failure_kind
from reread.evaluation.records import RunFacts
from reread.evaluation.run_file import RunFile
from reread.evaluation.workload import Workload
from reread.ledger.tracking.chunks import ENGINE_NEEDS
from reread.models.connect import ModelChoice
from reread.models.options import ModelOptions
from reread.prompts import Prompts, default_prompts
from reread.settings import Settings

_JUDGE_PROMPT_TOKENS = 2000


@dataclass(frozen=True)
class Wishes:
    """A command's arguments, each checked on its own."""

    benchmark: Benchmark
    folder: Path
    selection: Selection
    arms: Sequence[Arm]  # as typed
    repeats: int
    choices: Settings
    judge: ModelChoice
    judge_options: ModelOptions
    concurrency: int


def run_defaults(choices: Settings) -> dict[str, Any]:
    """The settings that an arm has unless it names its own. None stands for `--trace-model`."""
    defaults = {name: getattr(choices, name, off) for name, off in SETTINGS.items()}
    return defaults | {"trace_model": OWN_TRACES if choices.trace_model is None else None}


def _was_turned_away(file: RunFile) -> bool:
    """Whether every call was rejected. The address or the server is then at fault, and may be mended."""
    return not file.has_replies() and set(map(failure_kind, file.errors())) == {"blocked"}


class Design:
    """Raises `InputError` for anything that would stop the run or spoil its folder. Only `record` writes."""

    def __init__(self, wishes: Wishes, workload: Workload, revision: str, file: RunFile | None) -> None:
        self.wishes, self.workload, self._revision = wishes, workload, revision
        self.prompts: Prompts = wishes.choices.prompts
        self._tracers: dict[str | None, str] = {OWN_TRACES: OWN_TRACES}  # full names, by the name as typed
        self.roles: dict[str, Role] = self._cast()
        check_roles(self.roles, wishes.choices.max_cost, keys=False)
        self._check_peers()
        self._pins = pins.pins_of(wishes.benchmark.name, self.roles, self._wording(), self._chosen_cap())
        changes = self._changes(file) if file else []
        # Until a model has replied there is nothing to mix with, so a mistyped first command is forgiven.
        if file and changes and file.has_replies():
            pins.refuse(wishes.folder, changes)
        self.earlier = None if changes or (file and _was_turned_away(file)) else file
        limits = self._stored("limits", {})
        self.roles = {name: role.as_before(limits.get(name)) for name, role in self.roles.items()}
        distinct: dict[str, Arm] = {}
        for arm in map(self._resolved, wishes.arms):
            distinct.setdefault(arm.key, arm)
        self.arms = list(distinct.values())

    @property
    def judge(self) -> str:
        return self.roles[JUDGE].profile.name if JUDGE in self.roles else ""

    def record(self, file: RunFile) -> None:
        """Make this command the folder's latest."""
        before = self._stored("outline", {"conditions": [], "facts": {"prices": {}}})
        defaults = self._resolved(Arm("", "trace-as-state", run_defaults(self.wishes.choices))).settings
        earlier = [Arm(**arm) for arm, _ in before["conditions"]]
        outline = {
            "facts": self._facts(defaults, before["facts"]["prices"]),
            "conditions": describe(self.arms, earlier, defaults, self._model_flags()),
            "asked": [arm.key for arm in self.arms],
            "problems": [entry.facts for entry in self.workload.entries],
        }
        data = self._data()
        data["golds"] = self._stored("data", data)["golds"] | data["golds"]
        limits = {name: role.limits for name, role in self.roles.items() if role.is_local}
        settings = {
            name: new | self._stored(name, {}) for name, new in (("pins", self._pins), ("limits", limits))
        }
        with file.together():
            if self.earlier is None:
                file.forget_results()
            for name, value in {"outline": outline, "data": data, **settings}.items():
                file.set(name, value)

    def _stored(self, name: str, default: Any) -> Any:
        return self.earlier.setting(name, default) if self.earlier else default

    def _cast(self) -> dict[str, Role]:
        wishes, choices = self.wishes, self.wishes.choices
        plain = [entry.tokens for entry in self.workload.entries]
        reads = {max(1, arm.plan.layout.count("x")) for arm in wishes.arms if arm.strategy != LEDGER}
        sizes = [size * times for size in plain for times in reads]
        if any(arm.strategy == LEDGER for arm in wishes.arms):
            sizes.append(ENGINE_NEEDS.prompt_tokens)
        roles = {ANSWERER: Role.of(choices.model, choices.model_options, sizes, choices.traces)}
        named = dict.fromkeys(arm.settings.get("trace_model", OWN_TRACES) for arm in wishes.arms)
        for typed in (typed for typed in named if typed != OWN_TRACES):
            if typed in (None, choices.trace_model):
                role = Role.of(choices.trace_model, choices.trace_options, plain, choices.traces)
                self._tracers[None] = role.profile.name
            else:
                role = Role.of(typed, ModelOptions(), plain, choices.traces)
            self._tracers[typed] = role.profile.name
            roles.setdefault(role.profile.name, role)
        if choices.trace_model is not None and None not in self._tracers:
            raise InputError("None of these strategies has a use for --trace-model. Drop it, or add one.")
        if wishes.judge is not None:
            options = judge_options(wishes.judge, wishes.judge_options, roles[ANSWERER])
            roles[JUDGE] = Role.of(wishes.judge, options, [_JUDGE_PROMPT_TOKENS], 1)
        return roles

    def _resolved(self, arm: Arm) -> Arm:
        """With the trace model's full name, and the counts that the models' profiles give."""
        arm = arm.changed(trace_model=self._tracers[arm.settings.get("trace_model", OWN_TRACES)])
        method = arm.method(self.prompts)
        return arm.changed(
            traces=method.trace_count(self.roles[arm.tracer].profile),
            trace_chars=method.trace_cap(self.roles[ANSWERER].profile),
        )

    def _wording(self) -> Prompts:
        """Without what this command never says, which a new version of reread may then change freely."""
        unsaid = {"tool", "episode", "judge", "track", *BENCHMARKS} - {self.wishes.benchmark.name}
        unsaid -= {"judge"} if self.judge else set()
        unsaid -= {"track" for arm in self.wishes.arms if arm.strategy == LEDGER}
        return {name: text for name, text in self.prompts.items() if name.partition("_")[0] not in unsaid}

    def _chosen_cap(self) -> int | None:
        """None where no arm has a cap. An engine's own default is kept by `Role.as_before`."""
        method, answerer = self.wishes.choices, self.roles[ANSWERER]
        if not any("trace_chars" in arm.settings for arm in self.wishes.arms):
            return None
        return method.trace_chars or (None if answerer.is_local else method.trace_cap(answerer.profile))

    def _check_peers(self) -> None:
        sizes = Counter(entry.facts.subset for entry in self.workload.entries)
        alone = [subset for subset, size in sizes.items() if size < 2]
        if alone and any(arm.strategy == "random-trace" for arm in self.wishes.arms):
            raise InputError(
                f"random-trace draws on another problem of the same subset, and {alone[0]} has only one. "
                "Raise --limit, add problems, or leave that strategy out."
            )

    def _data(self) -> dict[str, Any]:
        selection = self.wishes.selection
        golds = {entry.id: entry.gold for entry in self.workload.entries}
        choice = [
            sorted(map(str, chosen)) for chosen in (selection.bins, selection.subsets, selection.needles)
        ]
        return {
            "revision": self._revision,
            "choice": choice,
            "limit": selection.limit,
            "chosen": [*golds],
            "golds": golds,
        }

    def _changes(self, file: RunFile) -> list[str]:
        found = list(pins.differences(file.setting("pins", {}), self._pins))
        data = file.setting("data")
        return found or (list(pins.data_differences(data, self._data())) if data else [])

    def _model_flags(self) -> list[str]:
        options = self.wishes.choices.model_options
        flags = ["--model", self.roles[ANSWERER].profile.name]
        for name in ("effort", "temperature", "top_p", "max_output", "window", "reasoning"):
            if (value := getattr(options, name)) is not None:
                flags += [f"--{name.replace('_', '-')}", str(value)]
        return flags

    def _facts(self, defaults: Mapping[str, Any], old_prices: Mapping[str, Any]) -> RunFacts:
        wishes, profile = self.wishes, self.roles[ANSWERER].profile
        prices = dict(old_prices)
        for role in reversed(self.roles.values()):
            prices[role.profile.name] = role.profile.price or prices.get(role.profile.name)
        settings = {
            **{
                name: value
                for name, value in defaults.items()
                if value != SETTINGS[name] and name != "trace_model"
            },
            **{name: profile.fields.get(name) for name in ("temperature", "top_p")},
            "effort": profile.effort or None,
            "output_limit": profile.output_limit,
        }
        data = wishes.selection.data
        return RunFacts(
            wishes.benchmark.name,
            profile.name,
            (JUDGE_METRIC,) * bool(self.judge) + wishes.benchmark.metrics,
            wishes.repeats,
            trace_model=Arm("", "", defaults).tracer,
            judge=self.judge,
            prices=prices,
            prompts_replaced=tuple(
                name for name, text in default_prompts().items() if self.prompts[name] != text
            ),
            data=data.name if data else self._revision.partition("@")[0],
            data_revision=self._revision,
            settings={name: str(value) for name, value in settings.items() if value is not None},
        )
