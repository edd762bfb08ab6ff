"""Price the calls that a run has not yet stored, from the planned calls of `ask`. Nothing is sent."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from reread.asking.planning.calls import Plan
from reread.asking.planning.estimate import Estimate
from reread.benchmarks.qa import judge_request
from reread.errors import InputError
from reread.evaluation.conditions import LEDGER, Condition
from reread.evaluation.design import Design, Todo
from reread.evaluation.first_pass_store import FirstPassStore
from reread.evaluation.ledger_solver import planned_tracking
from reread.evaluation.models import JUDGE
from reread.evaluation.workload import Entry
from reread.method.layout import arrange
from reread.models.guards.budget import output_ceiling
from reread.models.guards.journal import call_keys
from reread.models.planned import SHORT_OUTPUT, PlannedPass, by_kind
from reread.models.tokens import prompt_tokens
from reread.selection.search_pass import STAGE as SEARCH_PASS

_JUDGED_ANSWER_TOKENS = 100


def estimate(designs: Sequence[Design]) -> Estimate:
    best: list[PlannedPass] = []
    worst: list[PlannedPass] = []
    overlong = 0
    for design in designs:
        known = design.earlier.conditions()
        for entries in design.workload.by_document():
            cached: set[str] = set()  # the prompts that this document's problems have put in the cache
            for entry in entries:
                if todo := design.todo(design.earlier, entry.id):
                    calls = _ProblemCalls(design, entry, todo, len(entries), known)
                    overlong += calls.overlong
                    best += calls.passes(cached, is_worst=False)
                    worst += calls.passes(set(), is_worst=True)
    warning = f"{overlong:,} answers do not fit the window, and would score zero with no call."
    return replace(Estimate.of(best, worst), passes=by_kind(worst), warnings=[warning] * bool(overlong))


class _ProblemCalls:
    def __init__(
        self, design: Design, entry: Entry, todo: Todo, questions: int, known: dict[str, Condition]
    ) -> None:
        self._design, self._example, self.overlong = design, design.workload.example(entry), 0
        self._todo: list[tuple[Condition, list[int], Plan | None]] = []
        for condition, repeats in todo:
            example = design.example(entry, condition)
            try:
                plan = None if condition.name == LEDGER else design.plan(example.problem, condition)
            except InputError:
                self.overlong += len(repeats)
                continue
            shared = condition.shares_reread and design.plan(example.problem, condition, questions)
            self._todo.append((condition, repeats, shared or plan))
        roles = dict.fromkeys(each.first_role for each, _, plan in self._todo if plan)
        self._first_passes = [planned for role in roles for planned in self._first_passes_of(entry, role)]
        self._stored = {
            _call_id(known[key], step, repeat)
            for key, repeat, _, status in design.earlier.statuses(entry.id)
            if status != "transient" and key in known and not known[key].options.get("agree")
            for step in (SEARCH_PASS, *range(1 + bool(known[key].options.get("distil"))))
        }

    def passes(self, cached: set[str], *, is_worst: bool) -> Iterator[PlannedPass]:
        design, made = self._design, set(self._stored)
        for planned in self._first_passes:
            name = planned.profile.name + planned.stage
            yield _with_reply(replace(planned, misses=int(name not in cached)), is_worst)
            cached.add(name)
        for condition, repeats, plan in self._todo:
            hits = condition.key in cached or (condition.name == "trace-append" and not condition.trace_model)
            for step, planned in enumerate(self._one_answer(condition, plan, is_worst)):
                call = SEARCH_PASS if planned.stage == SEARCH_PASS else step
                new = {_call_id(condition, call, repeat) for repeat in repeats} - made
                made |= new
                is_answer = planned.stage in ("reread", "answer")
                # Every repeat sends the same opening prompts, so they are read once.
                misses = 0 if hits and is_answer else planned.misses * (len(new) if step or not plan else 1)
                stage = condition.label + ("" if is_answer else f", {planned.stage}")
                if calls := planned.calls // (plan.questions if plan else 1) * len(new):
                    yield replace(planned, stage=stage, calls=calls, misses=min(misses, calls))
            if condition.shares_reread:
                cached.add(condition.key)
            # A vote picks a first pass, so it shares the verdict of a first pass that is scored.
            is_judged = not (
                condition.strategy.votes and any(c.name == "first-pass" for c in design.conditions)
            )
            if is_judged and (judge := design.profiles.get(JUDGE)):
                prompt = prompt_tokens(judge_request(self._example, "", design.prompts), judge)
                calls = len(repeats) * (condition.traces if condition.name == "oracle" else 1)
                planned = PlannedPass("judge", judge, calls, calls, prompt + _JUDGED_ANSWER_TOKENS)
                yield _with_reply(planned, is_worst)

    def _one_answer(self, condition: Condition, plan: Plan | None, is_worst: bool) -> list[PlannedPass]:
        """List the calls of one answer, without the first passes that the conditions share."""
        if plan is None:
            profile = self._design.profiles[condition.answerer]
            tracking = planned_tracking(
                profile,
                self._design.benchmark,
                self._example.problem,
                condition.settings(self._design.prompts).prompts,
            )
            return [_with_reply(planned, is_worst) if is_worst else planned for planned in tracking]
        planned = (
            [] if condition.name == "first-pass" else plan.worst_case() if is_worst else plan.best_case()
        )
        return [each for each in planned if each.stage not in ("first pass", "agreement check")]

    def _first_passes_of(self, entry: Entry, role: str) -> Iterator[PlannedPass]:
        design, stored = self._design, FirstPassStore(self._design.earlier)
        conditions = [each for each, _, plan in self._todo if plan and each.first_role == role]
        example, profile = design.example(entry, conditions[0]), design.profiles[conditions[0].tracer]
        prompts = conditions[0].settings(design.prompts).prompts
        answers, traces = stored.needed(example.id, conditions, profile)
        writes_notes = profile.reasoning == "none" or stored.latest(example.id, role).notes
        plain, notes = (answers, traces) if writes_notes else (answers or traces, 0)
        for stage, layout, count in (("first passes", "xq", plain), ("notes", "xNq", notes)):
            if count:
                request = arrange(example.problem, layout, prompts["notes_instruction"], profile, prompts)
                request = replace(request, samples=tuple(range(count)))
                if count := sum(
                    design.earlier.get(key) is None for key in call_keys(profile, request).values()
                ):
                    stage += f", {role}" if role != conditions[0].trace_model else ""
                    yield PlannedPass(stage, profile, count, 1, prompt_tokens(request, profile))


def _with_reply(planned: PlannedPass, is_worst: bool) -> PlannedPass:
    return planned.with_output(output_ceiling(planned.profile) if is_worst else SHORT_OUTPUT)


def _call_id(condition: Condition, step: int | str, repeat: int) -> Hashable:
    """This is equal for a call that two conditions share. Later rounds and sweeps change no earlier call."""
    same = condition.changed(agree=None, rounds=1)
    if step == SEARCH_PASS:  # A search's placements differ only in their last prompt.
        same = replace(same, name=condition.strategy.selector)
    if step == 0:
        same = same.changed(sweeps=1)
    if step == 0 and condition.options.get("distil") and not condition.needs_other_problems:
        same = replace(same, name="", options={**same.options, "share_reread": False})
    return same.key, step, repeat
