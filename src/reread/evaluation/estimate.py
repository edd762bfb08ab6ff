"""Price the calls that a run has not yet stored. Nothing is sent or written."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from reread.benchmarks.base import Example
from reread.benchmarks.judge import judge_request
from reread.documents import Document
from reread.errors import InputError
from reread.evaluation.arms import LEDGER, Arm
from reread.evaluation.cast import ANSWERER, JUDGE
from reread.evaluation.design import Design
from reread.evaluation.freezing import Freezer
from reread.evaluation.ledger_solver import ledger_input
from reread.evaluation.runner import Todo, unfinished
from reread.evaluation.strategy_solver import Demand, overflow
from reread.ledger.ledger import Ledger
from reread.ledger.tracking.plan import TrackPlan
from reread.ledger.tracking.store import ChunkStore
from reread.method.layout import arrange
from reread.models.guards.budget import output_ceiling
from reread.models.guards.journal import call_keys
from reread.models.tokens import prompt_tokens
from reread.planning.calls import SHORT_OUTPUT, Plan, PlannedPass


@dataclass
class Estimate:
    cheapest: list[PlannedPass] = field(default_factory=list)
    dearest: list[PlannedPass] = field(default_factory=list)
    overlong: int = 0  # answers that would score zero with no call

    @property
    def rows(self) -> list[PlannedPass]:
        """One for each kind of pass, with its largest sizes."""
        rows: dict[tuple[str, str], PlannedPass] = {}
        for planned in self.dearest:
            key = planned.stage, planned.profile.name
            row = rows.get(key, replace(planned, calls=0))
            prompt, output = max(row.prompt, planned.prompt), max(row.output, planned.output)
            rows[key] = replace(row, calls=row.calls + planned.calls, prompt=prompt, output=output)
        return list(rows.values())


def estimate(design: Design, into: Estimate) -> None:
    for entries in design.workload.by_document():
        read: set[str] = set()  # the prompt openings that this document has put in the cache
        for entry in entries:
            if not (todo := unfinished(design.earlier, entry.id, design.arms, design.judge)):
                continue
            pricer = _Pricer(design, design.workload.example(entry), todo, len(entries))
            into.overlong += pricer.overlong
            into.cheapest += pricer.passes(read, dear=False)
            into.dearest += pricer.passes(set(), dear=True)


class _Pricer:
    """One problem's calls."""

    def __init__(self, design: Design, example: Example, todo: Todo, questions: int) -> None:
        self._design, self._example, self._questions = design, example, questions
        self._profiles = {name: role.profile for name, role in design.roles.items()}
        self._plans: dict[str, Plan] = {}
        self._todo: Todo = []
        self.overlong = 0
        for arm, repeats in todo:
            job = (arm.method(design.prompts), self._profiles[ANSWERER], self._profiles[arm.tracer])
            if arm.strategy != LEDGER and overflow(example.problem, *job):
                self.overlong += len(repeats)
                continue
            together = [example.problem] * (questions if arm.shares_reread else 1)
            self._plans[arm.key] = Plan(together, *job, share_reread=arm.shares_reread)
            self._todo.append((arm, repeats))
        self._first = [planned for model in self._profiles for planned in self._first_passes(model)]

    def passes(self, read: set[str], *, dear: bool) -> Iterator[PlannedPass]:
        for planned in self._first:
            name = planned.profile.name + planned.stage
            yield self._sized(replace(planned, reads=int(name not in read)), dear)
            read.add(name)
        made = set(self._stored_calls())
        for arm, repeats in self._todo:
            if arm.strategy == LEDGER:
                yield from self._ledger(arm, [r for r in repeats if (arm.key, 0, r) not in made], dear)
            elif arm.strategy != "first-pass" and (dear or not arm.settings.get("agree")):
                for planned in self._second_passes(arm, repeats, made, dear):
                    hits = arm.key in read or (arm.plan.layout == "xTq" and not arm.tracer)
                    yield replace(planned, reads=0) if hits and planned.stage == arm.label else planned
                if arm.shares_reread:
                    read.add(arm.key)
            if JUDGE in self._profiles and self._is_judged_anew(arm):
                request = judge_request(self._example, "", self._design.prompts)
                prompt, calls = prompt_tokens(request, self._profiles[JUDGE]) + 100, len(repeats)
                calls *= arm.traces if arm.strategy == "oracle" else 1
                yield self._sized(PlannedPass("judge", self._profiles[JUDGE], calls, calls, prompt, 0), dear)

    def _is_judged_anew(self, arm: Arm) -> bool:
        """A vote on `qa` picks a first pass, whose verdict it shares."""
        return bool(arm.plan.layout) or not any(other.strategy == "first-pass" for other in self._design.arms)

    def _first_passes(self, model: str) -> Iterator[PlannedPass]:
        design, problem, profile = self._design, self._example.problem, self._profiles[model]
        freezer = design.earlier and Freezer(design.earlier)
        arms = [arm for arm, _ in self._todo if arm.tracer == model and arm.strategy != LEDGER]
        demand = Demand.of([arm for arm in arms if not (freezer and freezer.serves(self._example.id, arm))])
        seen_notes = freezer and freezer.latest(self._example.id, model).notes
        notes = demand.traces if profile.reasoning == "none" or seen_notes else 0
        plain = (
            demand.answers if profile.reasoning == "none" or (notes and not demand.answers) else demand.count
        )
        for stage, layout, count in (("first passes", "xq", plain), ("notes", "xNq", notes)):
            if count:
                block = design.prompts["notes_instruction"] if stage == "notes" else ""
                request = replace(
                    arrange(problem, layout, block, profile, design.prompts), samples=(*range(count),)
                )
                if file := design.earlier:
                    count = sum(file.get(key) is None for key in call_keys(profile, request).values())
                if count:
                    yield PlannedPass(stage, profile, count, 1, prompt_tokens(request, profile), 0)

    def _stored_calls(self) -> Iterator[Hashable]:
        """The calls behind answers already made, which other arms may share."""
        file = self._design.earlier
        if file is None:
            return
        arms = {
            arm.key: arm
            for arm in (Arm(**a) for a, _ in file.setting("outline", {"conditions": ()})["conditions"])
        }
        for key, repeat, _, status in file.statuses(self._example.id):
            if status != "transient" and (arm := arms.get(key)) and not arm.settings.get("agree"):
                steps = 1 + bool(arm.settings.get("distil"))
                yield from (_call(arm, step, repeat) for step in range(steps))

    def _second_passes(
        self, arm: Arm, repeats: Sequence[int], made: set[Hashable], dear: bool
    ) -> Iterator[PlannedPass]:
        plan, rounds = self._plans[arm.key], arm.settings.get("rounds", 1)
        ceilings = [output_ceiling(self._profiles[name]) for name in (arm.tracer, ANSWERER)]
        first, last = ceilings if dear else (SHORT_OUTPUT, SHORT_OUTPUT)
        each = plan.passes(arm.traces, first, last, rounds if dear else min(2, rounds))
        sharers = self._questions if arm.shares_reread else 1
        for step, planned in enumerate(each[arm.plan.uses_first_passes :]):
            new = {_call(arm, step, repeat) for repeat in repeats} - made
            made |= new
            if new:
                is_last = planned.stage in ("reread", "answer")
                # Repeats send one prompt, so they read it once.
                reads = min(planned.reads, 1) * (1 if step == 0 else len(new))
                stage = arm.label if is_last else f"{arm.label}, {planned.stage}"
                yield replace(planned, stage=stage, calls=planned.calls // sharers * len(new), reads=reads)

    def _ledger(self, arm: Arm, repeats: Sequence[int], dear: bool) -> Iterator[PlannedPass]:
        profile = self._profiles[ANSWERER]
        text, settings = ledger_input(self._example.problem, self._design.prompts)
        try:
            with Ledger(":memory:") as ledger:
                plan = TrackPlan(ChunkStore(ledger), [Document("text", text)], profile, settings)
        except InputError:
            return
        for once in plan.passes() if repeats else ():
            calls = once.calls * len(repeats)
            planned = replace(once, stage=arm.label, calls=calls, reads=calls)
            yield self._sized(planned, dear) if dear else planned

    @staticmethod
    def _sized(planned: PlannedPass, dear: bool) -> PlannedPass:
        profile = planned.profile
        output = output_ceiling(profile) if dear else min(SHORT_OUTPUT, output_ceiling(profile))
        room = profile.window - planned.prompt if profile.window else output
        return replace(planned, output=max(1, min(output, room)))


def _call(arm: Arm, step: int, repeat: int) -> Hashable:
    """Equal for the calls that two arms share: agreement and further rounds change no earlier call."""
    same = arm.changed(agree=None, rounds=1)
    if step == 0 and arm.settings.get("distil") and not arm.needs_other_problems:
        same = replace(
            same, strategy="", settings={k: v for k, v in same.settings.items() if k != "share_reread"}
        )
    return same.key, step, repeat
