"""Show the passes of `ask` as they run."""

import sys
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reread.cli.terminal import say, show, warn
from reread.method.setup import Stage
from reread.models.protocol import Event, Failed, HiddenOutput, Notice, Reasoning, Reply, Restart, Text

if TYPE_CHECKING:
    from rich.live import Live


@dataclass
class _Progress:
    started: float = field(default_factory=time.monotonic)
    samples: int = 0
    ended: int = 0
    failed: int = 0
    chars: int = 0

    def describe(self, name: str) -> str:
        done = f"{self.ended}/{self.samples} done" + (f", {self.failed} failed" if self.failed else "")
        return f"{name}: {done}, {self.chars:,} characters, {time.monotonic() - self.started:.0f} s"


class PassDisplay:
    """A live line for each pass on a terminal, and plain lines elsewhere.

    The answer streams only to a terminal. A pipe gets it whole, since its reader could not tell the
    start of a reply that then failed from an answer.
    """

    def __init__(self, *, stream_answer: bool) -> None:
        self.streamed = False
        self._streams = stream_answer and sys.stdout.isatty()
        self._running: dict[str, _Progress] = {}
        self._warned: set[str] = set()
        self._live: Live | None = None

    def observe(self, stage: Stage, event: Event | None) -> None:
        name = stage.name if stage.round == 1 else f"round {stage.round} {stage.name}"
        if isinstance(event, Notice):
            self.warn(event.text)
        elif event is None:
            self._start(name, len(stage.samples))
        elif isinstance(event, Restart):
            self._abandon_answer()
            say(f"{name}: {event.reason}")
        elif isinstance(event, Reply | Failed):
            self._end(name, stage, event)
        elif isinstance(event, Reasoning | Text | HiddenOutput):
            self._running[name].chars += event.chars if isinstance(event, HiddenOutput) else len(event.text)
            if isinstance(event, Text) and stage.final and self._streams:
                self._stop_live()
                self.streamed = True
                show(event.text.removesuffix("\r"), end="")  # its line feed may be in the next piece

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warn(text)

    def close(self) -> None:
        self._stop_live()
        if self._running:
            self._abandon_answer()

    def _start(self, name: str, samples: int) -> None:
        is_new = name not in self._running
        self._running.setdefault(name, _Progress()).samples += samples
        if not sys.stderr.isatty():
            if is_new:
                say(f"{name}: started")
        elif self._live is None:
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner

            spinner = Spinner("dots")

            def render() -> Spinner:
                spinner.update(
                    text="; ".join(p.describe(name) for name, p in list(self._running.items())) or " "
                )
                return spinner

            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(console=console, get_renderable=render, transient=True, redirect_stdout=False)
            self._live.start()

    def _end(self, name: str, stage: Stage, outcome: Reply | Failed) -> None:
        progress = self._running[name]
        progress.ended += 1
        progress.failed += isinstance(outcome, Failed)
        if isinstance(outcome, Reply) and outcome.replayed:
            progress.chars += len(outcome.reasoning) + len(outcome.text)
        if stage.final and self.streamed:
            if isinstance(outcome, Reply) and outcome.answer:
                show("")
            else:
                self._abandon_answer()
        if progress.ended == progress.samples:
            say(self._running.pop(name).describe(name))

    def _abandon_answer(self) -> None:
        if self.streamed:
            self.streamed = False
            show("")
            warn("The text above broke off, and is not an answer.")

    def _stop_live(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
