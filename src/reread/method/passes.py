"""Build and send the passes over one problem, and keep the account of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from reread.method.checkpoints import Checkpoint, Checkpoints
from reread.method.citations import RenumberedStream
from reread.method.layout import GAP, arrange
from reread.method.output_format import OutputFormat
from reread.method.problem import Problem
from reread.method.request_fields import Role, fields_for
from reread.method.trace_block import TraceBlock
from reread.method.voting import Voting
from reread.models.call import OnEvent
from reread.models.guards.journal import call_keys
from reread.models.protocol import Model, Outcome, Request
from reread.run import Call, Run, Stage
from reread.settings import Settings


@dataclass(frozen=True)
class SolveOptions:
    """The guarded models, the user's settings, and what the calling surface needs."""

    answerer: Model
    settings: Settings = field(default_factory=Settings)
    trace_model: Model | None = None
    run: Run = field(default_factory=Run)
    voting: Voting = field(default_factory=Voting)
    fields: Mapping[str, Any] = field(default_factory=dict)  # `request_fields` says which pass gets which
    output_format: OutputFormat | None = None
    answer_output: int | None = None  # the caller's output limit for the answering pass
    reuse_prompts: bool = False  # the prompts will be sent again, so a cache write pays
    hides_reasoning: bool = False  # another question has shown that the trace model gives no reasoning
    relay: bool = False  # the answering pass streams to a client: see `Request.relay`
    # Conditions that are compared must place the very same block, so none may adapt it to its own prompt.
    fixed_block: bool = False
    # A fault that a resume can mend is raised, where the method would otherwise go on with less.
    raise_recoverable: bool = False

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
        if role != "trace" and (output := options.output_format):
            prompts = self.settings.prompts
            where = "cite_in_field" if output.lists_sources else "cite_in_strings"
            cite = prompts[where] if problem.passages else ""
            # The usual instruction to cite asks for prose, so it is left out.
            own = problem.closing.removeprefix(prompts["cite_instruction"]).removeprefix(GAP)
            closing = GAP.join(filter(None, [own, cite, output.instruction(prompts)]))
            problem, fields = replace(problem, closing=closing), {**fields, **output.fields(model.profile)}
        return replace(arrange(problem, layout, block, model.profile, self.settings.prompts), fields=fields)

    async def send(
        self, stage: Stage, model: Model, request: Request, watch: OnEvent | None = None
    ) -> list[Outcome]:
        if self.options.output_format and request.purpose == "answer" and stage.name != "distil":
            self._answer_keys += call_keys(model.profile, request).values()
        if stage.final and self.problem.passages:
            model = RenumberedStream(model, self.problem.passages, self.problem.shown)
        stage = replace(stage, question=self.index)
        return await self.options.run.call(stage, model, request, self.calls, watch)

    def forget_answers(self) -> None:
        """Drop the answers from the journal, so that a second try does not replay an invalid one."""
        if journal := self.options.run.journal:
            for key in self._answer_keys:
                journal.forget(key)

    def stored_block(self, round: int) -> TraceBlock | None:
        """Return the block that an earlier try used in this round, and take over the calls behind it."""
        checkpoint = self.restore(f"round {round}")
        return checkpoint.block if checkpoint else None

    def restore(self, step: str) -> Checkpoint | None:
        if checkpoint := self.checkpoints and self.checkpoints.load(step):
            self.calls[:] = checkpoint.calls
            for warning in checkpoint.warnings:
                self.warn(warning)
        return checkpoint or None

    def store(self, step: str, checkpoint: Checkpoint, *, provisional: bool = False) -> None:
        if self.checkpoints:
            warnings = self.options.run.own_warnings(self.index)
            self.checkpoints.save(step, replace(checkpoint, warnings=warnings), provisional=provisional)
