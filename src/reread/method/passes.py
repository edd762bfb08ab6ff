"""Build and send the passes over one problem, and keep the account of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from reread.documents.document import Document
from reread.method.checkpoints import Checkpoint, Checkpoints
from reread.method.layout import arrange
from reread.method.problem import Problem
from reread.method.request_fields import Role, fields_for
from reread.method.voting import Voting
from reread.models.call import OnEvent
from reread.models.guards.journal import call_keys
from reread.models.profile import Profile
from reread.models.protocol import Model, Outcome, Request
from reread.models.run import Call, Run, Stage
from reread.prompts import Prompts
from reread.settings import Settings


class AnswerForm(Protocol):
    """A form that the answer must have, such as a JSON Schema's."""

    def instruction(self, prompts: Prompts) -> str: ...

    def asking(self, problem: Problem, prompts: Prompts) -> Problem:
        """Return the problem with the instructions that ask for this form."""

    def fields(self, profile: Profile) -> dict[str, Any]:
        """Return the request fields that hold a model to this form."""


@dataclass(frozen=True)
class SolveOptions:
    """The guarded models, the user's settings, and what the calling surface needs."""

    answerer: Model
    settings: Settings = field(default_factory=Settings)
    trace_model: Model | None = None
    run: Run = field(default_factory=Run)
    voting: Voting = field(default_factory=Voting)
    fields: Mapping[str, Any] = field(default_factory=dict)  # `request_fields` says which pass gets which
    form: AnswerForm | None = None
    answer_output: int | None = None  # the caller's output limit for the answering pass
    reuse_prompts: bool = False  # the prompts will be sent again, so a cache write pays
    reuse_context: bool = False  # so does one for a prompt that opens with the context, as follow-ups will
    hides_reasoning: bool = False  # another question has shown that the trace model gives no reasoning
    relay: bool = False  # the answering pass streams to a client: see `Request.relay`
    # Conditions that are compared must place the very same block, so none may adapt it to its own prompt.
    fixed_block: bool = False
    # Raise retryable errors instead of continuing with fewer traces.
    raise_recoverable: bool = False
    checks: bool = True  # whether the answer is compared with its sources
    documents: Sequence[Document] = ()  # those sources, if the context is not a conversation
    corrects: bool = True  # whether the caller can take back an answer that fails a check

    @property
    def expects_structure(self) -> bool:
        """Whether the caller expects JSON or a tool call, so that a sentence of ours cannot be the answer."""
        wants_json = (self.fields.get("response_format") or {}).get("type", "text") != "text"
        return bool(self.form or self.fields.get("tools") or self.fields.get("functions") or wants_json)

    @property
    def may_ask_again(self) -> bool:
        """Whether this answer gets a further call if it loops. A correction needs this too."""
        return self.corrects and self.settings.strategy.asks_again and not self.expects_structure

    @property
    def tracer(self) -> Model:
        return self.trace_model or self.answerer

    @property
    def trace_count(self) -> int:
        return self.settings.trace_count(self.tracer.profile)

    @property
    def trace_cap(self) -> int:
        return self.settings.trace_cap(self.answerer.profile)


@dataclass(frozen=True)
class PassLimits:
    """What a spending cap leaves for each pass. None means that the cap sets no limit."""

    traces: int | None = None
    first_output: int | None = None
    answer_output: int | None = None
    reserved_usd: float = 0.0  # the earlier passes must leave this much for the reread
    spare_usd: float = 0.0  # a pass that the job could do without must leave this much more
    # A hang-up would hide the cache hits that the plan counts on, so output limits end the traces instead.
    assumes_cache_hits: bool = False
    warnings: tuple[str, ...] = ()


@dataclass
class PassRunner:
    """Sends the passes over one problem, and keeps their calls and checkpoints."""

    problem: Problem
    options: SolveOptions
    index: int = 0  # the problem's position among the questions of its job
    sample: int = 0  # tells independent answers to one problem apart
    limits: PassLimits = field(default_factory=PassLimits)
    checkpoints: Checkpoints | None = None
    calls: list[Call] = field(default_factory=list)
    as_shown: Callable[[Model], Model] = lambda model: model  # wraps the pass whose text streams to the user
    _answer_keys: list[str] = field(default_factory=list)

    @property
    def settings(self) -> Settings:
        return self.options.settings

    def warn(self, text: str) -> None:
        self.options.run.warn(text, self.index)

    def request(self, model: Model, layout: str, block: str = "", role: Role = "trace") -> Request:
        """Build the request that puts the problem's parts in the order of `layout`."""
        options, problem = self.options, self.problem
        fields = fields_for(role, options.fields, to_trace_model=model is options.trace_model)
        if role != "trace" and (form := options.form):
            problem, fields = form.asking(problem, self.settings.prompts), fields | form.fields(model.profile)
        return replace(arrange(problem, layout, block, model.profile, self.settings.prompts), fields=fields)

    async def send(
        self, stage: Stage, model: Model, request: Request, watch: OnEvent | None = None
    ) -> list[Outcome]:
        if self.options.form and request.purpose == "answer" and stage.name != "distil":
            self._answer_keys += call_keys(model.profile, request).values()
        stage, model = replace(stage, question=self.index), self.as_shown(model) if stage.final else model
        return await self.options.run.call(stage, model, request, self.calls, watch)

    def forget(self, profile: Profile, *requests: Request) -> None:
        """Drop unusable replies from the journal, so that a resume asks again and does not replay them."""
        self._forget(key for request in requests for key in call_keys(profile, request).values())

    def forget_answers(self) -> None:
        """Drop every answer that was to have the caller's form."""
        self._forget(self._answer_keys)

    def _forget(self, keys: Iterable[str]) -> None:
        if journal := self.options.run.journal:
            for key in keys:
                journal.forget(key)

    def restore(self, step: str) -> Checkpoint | None:
        """Return what an earlier try stored at this step, and take over its calls and warnings."""
        if checkpoint := self.checkpoints and self.checkpoints.load(step):
            self.calls[:] = checkpoint.calls
            for warning in checkpoint.warnings:
                self.warn(warning)
        return checkpoint or None

    def store(self, step: str, checkpoint: Checkpoint, *, provisional: bool = False) -> None:
        if self.checkpoints:
            warnings = self.options.run.own_warnings(self.index)
            self.checkpoints.save(step, replace(checkpoint, warnings=warnings), provisional=provisional)
