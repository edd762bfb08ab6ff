"""`reread.Agent`: a tool loop that carries reasoning forward."""

import asyncio
import copy
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from reread.agent.episode import AgentResult, Episode
from reread.agent.events import Emitter, EventStream, OnEvent
from reread.agent.history import History
from reread.agent.tools import Approve, ToolRunner, build_tools
from reread.carry import Policy, check_policy, plain_messages
from reread.errors import InputError, ModelError, RereadError
from reread.method.problem import MessageContent
from reread.models.catalog import LOCAL, default_model, resolve_profile
from reread.models.connect import ModelChoice, preview_model
from reread.models.guards.budget import Budget
from reread.models.options import EngineRequirements, ModelOptions, Notify
from reread.models.protocol import Message, Prefix
from reread.prompts import PromptSource
from reread.session import Session
from reread.settings import Settings
from reread.support.concurrency import run_blocking
from reread.support.options import check_count

_STRATEGIES = ("first-pass", "trace-as-state", "trace-append")


class Agent:
    """A conversation with a model that can call Python functions. Each run is one episode.

    Args:
        model: A `provider:name`, or a model of your own. By default `REREAD_MODEL`, then the local one.
        tools: Functions, blocking or async, with type hints and docstrings.
        system: The system prompt. It replaces any in `messages` or in a loaded history.
        messages: A conversation to go on from, as Chat Completions messages.
        carry: The carry-forward policy: `auto`, `episode`, `keep` or `drop`.
        approve: Called with a tool's name and validated arguments. The call runs only if it returns true.
        max_steps: The most replies of the model in one run.
        max_cost: The most US dollars to spend in one run.
        strategy: With `trace-as-state`, a long episode is answered again, with its reasoning placed first.
        min_tokens: The tokens of tool results that make an episode long. Default: at most 32,000.
        trace_chars: The most characters of each step's reasoning that such a reread places.
        prompts: A TOML file or a mapping that replaces sentences said to the model.
        settings: `base_url`, `api_key`, `effort` and the other model settings of `reread.ask`.
    """

    def __init__(
        self,
        model: ModelChoice = None,
        *,
        tools: Iterable[Callable[..., Any]] | None = None,
        system: str | None = None,
        messages: Iterable[Any] = (),
        carry: Policy = "auto",
        approve: Approve | None = None,
        max_steps: int = 50,
        max_cost: float | None = None,
        strategy: str | None = None,
        min_tokens: int | None = None,
        trace_chars: int | None = None,
        prompts: PromptSource = None,
        **settings: Any,
    ) -> None:
        strategy = strategy or _STRATEGIES[0]
        if strategy not in _STRATEGIES:
            raise InputError(f"An agent's strategy is one of {', '.join(_STRATEGIES)}, not {strategy!r}.")
        if not isinstance(system, str | None):
            raise InputError(f"`system` must be text, not {type(system).__name__}.")
        if approve is not None and not callable(approve):
            raise InputError("`approve` must be a function that takes a tool's name and its arguments.")
        check_policy(carry)
        check_count("max_steps", 0 if max_steps is None else max_steps)
        check_count("min_tokens", min_tokens, least=0)
        chosen = Settings.of(
            {"strategy": strategy, "trace_chars": trace_chars, "prompts": prompts, "max_cost": max_cost}
        )
        tool_runner = ToolRunner(build_tools(() if tools is None else tools), approve, chosen.prompts)
        model, options = default_model() if model is None else model, ModelOptions.of(settings)
        profile = resolve_profile(model, options) if isinstance(model, str) else preview_model(model, options)
        Budget(max_cost).require_price(profile)
        # A local engine must outlast the event loop of a run. Other models open on that loop, for that run.
        self._new_session = partial(Session, model, **settings)
        self._engine = self._new_session() if isinstance(model, str) and profile.provider == LOCAL else None

        prefix = Prefix(uuid.uuid4().hex)
        self._new_episode = partial(Episode, tool_runner, chosen, carry, max_steps, min_tokens, prefix)
        self._system, self._prompts = system, chosen.prompts
        self._history = History(messages).with_system(system)
        self._in_use = threading.Lock()
        self._runner: asyncio.Task[Any] | None = None
        self.last_run: AgentResult | None = None
        """The result of the latest run. If that run raised, its `answer` is None."""

    @property
    def messages(self) -> list[Message]:
        """A copy of the whole history, with all of its reasoning."""
        return copy.deepcopy(self._history.messages)

    def run(self, text: MessageContent | None = None, *, on_event: OnEvent | None = None) -> AgentResult:
        """Work on `text` until the model answers. With no text, go on with a run that was stopped.

        A run with no whole answer raises `StepLimitError`, `CostCapError` or `ModelError`.
        """
        return run_blocking(self.run_async(text, on_event=on_event))

    async def run_async(
        self, text: MessageContent | None = None, *, on_event: OnEvent | None = None
    ) -> AgentResult:
        """The form of `run` to await. Cancelling it closes the model's stream and cancels async tools."""
        emit = Emitter(on_event)
        await self._wait_for_cancelled_run()
        with self._exclusive(asyncio.current_task()), closing(emit):
            try:
                result = await self._run_episode(text, emit)
            except RereadError:
                await emit.flush()
                raise
            await emit.flush()
            return result

    def stream(self, text: MessageContent | None = None) -> EventStream:
        """Run inside a `for` or `async for` loop over the events. The result is then in `last_run`."""
        return EventStream(lambda on_event: self.run_async(text, on_event=on_event))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the history to a JSON file. It holds no key, tool or setting."""
        self._history.save(Path(path))

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replace the history with one that `save` wrote."""
        with self._exclusive():
            self._history = History.load(Path(path)).with_system(self._system)

    async def _run_episode(self, text: MessageContent | None, emit: Emitter) -> AgentResult:
        self._history.close_open_calls(self._prompts["tool_interrupted"])
        asked = self._add_user_turn(text)
        episode = self._new_episode(self._history, emit)
        try:
            async with nullcontext(self._engine) if self._engine else self._new_session() as session:
                opened = await session.lend(EngineRequirements(traces=1), _weakly(episode.run.warn))
                await episode.play(opened.guarded(episode.run.budget))
        except ModelError as error:
            # Left in the history, this text would make every later run fail too.
            if error.kind in ("overflow", "filtered") and self._history.messages[-1] is asked:
                self._history.pop()
            raise
        finally:
            self.last_run = episode.result
        return self.last_run

    def _add_user_turn(self, text: MessageContent | None) -> Message | None:
        """Return the user's message as the history holds it, or None if a stopped run goes on."""
        last = self._history.messages[-1] if self._history.messages else {}
        if text is None:
            if last.get("role") not in ("user", "tool"):
                raise InputError("There is no stopped run to go on with. Give the text: agent.run('...').")
            return None
        if not isinstance(text, str | list) or not (text.strip() if isinstance(text, str) else text):
            raise InputError("The agent needs something to work on: text, or a list of content parts.")
        (turn,) = copy.deepcopy(plain_messages([{"role": "user", "content": text}]))
        if turn == last:  # The caller is retrying a run that got no reply.
            return last
        self._history.add(turn)
        return turn

    async def _wait_for_cancelled_run(self) -> None:
        """A caller may start a run just after cancelling one, while that one is still cleaning up."""
        loop = asyncio.get_running_loop()
        await asyncio.sleep(0)  # This lets a cancelled loop over `stream` cancel its run.
        while (task := self._runner) and task.cancelling() and task.get_loop() is loop:
            await asyncio.sleep(0.005)

    @contextmanager
    def _exclusive(self, runner: asyncio.Task[Any] | None = None) -> Iterator[None]:
        if not self._in_use.acquire(blocking=False):
            raise InputError("This agent is in the middle of a run. Wait for it, or make another agent.")
        self._runner = runner
        try:
            yield
        finally:
            self._runner = None
            self._in_use.release()


def _weakly(warn: Notify) -> Notify:
    """Return `warn` for an engine's thread, without letting the engine keep the agent alive through it."""
    caller, reference = asyncio.get_running_loop(), weakref.WeakMethod(warn)

    def notify(text: str) -> None:
        if report := reference():
            caller.call_soon_threadsafe(report, text)

    return notify
