"""Score stored answers by a metric that is not part of their grading, such as the user's own."""

from collections.abc import Callable, Sequence
from functools import partial

from reread.benchmarks.base import Metric
from reread.errors import InputError
from reread.evaluation.conditions import Condition
from reread.evaluation.first_pass_store import FirstPassStore
from reread.evaluation.records import ProblemFacts
from reread.evaluation.run_store import Json, RunStore
from reread.models.protocol import Reply
from reread.support.json_text import loads

OWN_METRICS = "metrics"  # This setting lists the names of the user's metrics.


def add_score(
    store: RunStore, problem: ProblemFacts, condition: Condition, answer: Json, name: str, metric: Metric
) -> None:
    """Add a score to a stored answer's value. A call that gave no answer has no scores."""
    if not answer["scores"]:
        return
    outcomes = [store.decode(answer["outcome"])]
    if condition.name == "oracle":
        outcomes += FirstPassStore(store).latest(problem.id, condition.first_role).plain[: condition.traces]
    replies = {each.text for each in outcomes if isinstance(each, Reply) and each.answer}
    best = max(metric(reply, problem.reference_list()) for reply in replies)
    answer["scores"][name] = answer["lenient"][name] = best


def store_scores(
    store: RunStore,
    problems: Sequence[ProblemFacts],
    name: str,
    metric: Metric,
    answer_in: Callable[[str], str],
) -> None:
    """Score every answer anew, since the function may have changed. If it fails, nothing is written."""
    by_id, conditions = {problem.id: problem for problem in problems}, store.conditions()

    def checked(problem: str, reply: str, references: Sequence[str]) -> float:
        try:
            if not 0 <= (score := float(metric(answer_in(reply), references))) <= 1:
                raise ValueError(f"a score is from 0 to 1, not {score}")
        except Exception as error:
            raise InputError(
                f"The metric {name} failed on {problem}: {error!r}. "
                "The answers are stored, so mend it and call again at no cost."
            ) from error
        return score

    with store.transaction(write=True):
        store.put_setting(OWN_METRICS, [*dict.fromkeys([*store.setting(OWN_METRICS, []), name])])
        query = "SELECT problem, arm, repeat, judge, status, value FROM answers"
        for problem, key, repeat, judge, status, value in store.rows(query):
            if answer := loads(value):
                answer["scores"].pop(name, None)
                if problem in by_id:
                    add_score(store, by_id[problem], conditions[key], answer, name, partial(checked, problem))
                store.put_answer(problem, key, repeat, judge, status, answer)
