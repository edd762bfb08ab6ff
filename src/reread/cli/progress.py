"""Show a run's events on the terminal."""

import sys
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reread.asking.correction import STAGE as CORRECTION
from reread.cli.terminal import printable, say, show, warn
from reread.ledger.tracking.plan import READ, REREAD
from reread.models.run import Event
from reread.selection.sweep import SEGMENT_STAGES

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_MANY_CALL_STAGES = (*SEGMENT_STAGES, READ.name, REREAD.name)
_CHARS_PER_TOKEN = 4
_STATUS_SECONDS = 10  # between the lines of a long job's progress in a log
_REASONING_CHARS = 600  # the live view shows this much of the end of one sample's reasoning


@dataclass
class _PassProgress:
    name: str
    started: float = field(default_factory=time.monotonic)
    first_output: float | None = None
    samples: int = 0
    ended: int = 0
    failed: int = 0
    chars: int = 0
    tokens: int = 0  # as the provider reported them for the samples that have ended

    def __str__(self) -> str:
        now = time.monotonic()
        parts = [f"{self.name}: {self.ended}/{self.samples} done"]
        if self.failed:
            parts.append(f"{self.failed} failed")
        if self.first_output is None:
            parts += ["reading the prompt"] if self.ended < self.samples else []
        else:
            is_exact = self.ended == self.samples and self.tokens > 0
            tokens = self.tokens if is_exact else self.chars // _CHARS_PER_TOKEN
            parts.append(f"{'' if is_exact else 'about '}{tokens:,} tokens")
            if now - self.first_output >= 1:
                parts.append(f"{tokens / (now - self.first_output):,.1f} tokens/s")
        return ", ".join([*parts, f"{now - self.started:.0f} s"])


class ProgressDisplay:
    """An `on_event` listener. It keeps a live line on a terminal, and prints plain lines elsewhere.

    The answer streams only to a terminal. A pipe gets it whole, because its reader could not tell an answer
    from the start of a reply that then failed.
    """

    def __init__(self, *, stream_answer: bool = False, show_reasoning: bool = False) -> None:
        self.streamed = False
        self._streams = stream_answer and sys.stdout.isatty()
        self._shows_reasoning = show_reasoning
        self._running: dict[str, _PassProgress] = {}
        self._status = self._reasoning = ""
        self._followed: tuple[str, int, int] | None = None  # the sample whose reasoning is shown
        self._live: Live | None = None
        self._next_status = 0.0
        self._total = self._logged = ""

    def __call__(self, event: Event) -> None:
        name = event.stage if event.round == 1 else f"round {event.round} {event.stage}"
        match event.kind:
            case "warning":
                warn(event.text)
            case "progress" if event.stage == "search":
                say(event.text)
            case "progress":
                self._show_status(event.text, is_logged=event.stage in (*_MANY_CALL_STAGES, "files"))
            case "started" | "reasoning" | "text" | "ended" if event.stage in _MANY_CALL_STAGES:
                pass  # These stages report their own progress, over all of their calls.
            case "started":
                self._start(name)
            case "restarted" if event.stage == CORRECTION and name not in self._running:
                if self.streamed:
                    self.streamed = False
                    warn("The text above failed a check. The corrected answer follows.")
            case "restarted":
                if event.stage != CORRECTION:
                    self._abandon_answer()
                say(f"{name}: {event.text}")
            case "ended":
                self._end(self._running[name], event)
            case "answer" if name not in self._running:  # a caveat that follows the model's own words
                if self.streamed:
                    show(event.text.removeprefix("\n"))
            case "reasoning" | "text" | "answer":
                self._write(self._running[name], event)

    def show_total(self, line: str) -> None:
        """Show the progress of a whole evaluation. Its last line stays when the display closes."""
        self._total = line
        self._show_status(line, is_logged=True)

    def close(self) -> None:
        self._stop_live()
        if self._total and self._total != self._logged:
            say(self._total)
        if self._running:
            self._abandon_answer()

    def _show_status(self, line: str, *, is_logged: bool) -> None:
        self._status = line
        self._start_live()
        is_due = time.monotonic() >= self._next_status and line != self._logged
        if is_logged and is_due and not sys.stderr.isatty():
            self._next_status, self._logged = time.monotonic() + _STATUS_SECONDS, line
            say(line)

    def _start(self, name: str) -> None:
        if name not in self._running and not sys.stderr.isatty():
            say(f"{name}: started")
        self._running.setdefault(name, _PassProgress(name)).samples += 1
        self._status = ""
        self._start_live()

    def _write(self, progress: _PassProgress, event: Event) -> None:
        progress.chars += event.chars
        progress.first_output = progress.first_output or time.monotonic()
        if event.kind == "answer" and self._streams:
            self._stop_live()
            self.streamed = True
            show(event.text.removesuffix("\r"), end="")  # its line feed may be in the next piece
        elif event.kind == "reasoning" and self._shows_reasoning:
            sample = (progress.name, event.question, event.sample)
            self._followed = self._followed or sample
            if sample == self._followed:
                self._reasoning = (self._reasoning + event.text)[-_REASONING_CHARS:]

    def _end(self, progress: _PassProgress, event: Event) -> None:
        progress.ended += 1
        progress.failed += event.error is not None
        if event.reply and not event.reply.replayed:
            progress.tokens += event.reply.usage.output
        if self._followed == (progress.name, event.question, event.sample):
            self._followed, self._reasoning = None, ""
        if event.stage == CORRECTION:
            pass  # The streamed answer is whole, whatever became of this call.
        elif self.streamed and event.reply and event.reply.answer:
            show("")
        else:
            self._abandon_answer()
        if progress.ended == progress.samples:
            say(str(self._running.pop(progress.name)))

    def _abandon_answer(self) -> None:
        if self.streamed:
            self.streamed = False
            show("")
            warn("The text above broke off, and is not an answer.")

    def _start_live(self) -> None:
        if self._live is not None or not sys.stderr.isatty():
            return
        from rich.console import Console, Group
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def render() -> "RenderableType":
            lines = [self._status, *map(str, list(self._running.values()))]
            spinner.update(text=Text(printable("; ".join(filter(None, lines))) or " "))
            reasoning = Text(printable(" ".join(self._reasoning.split())), "dim")
            return Group(spinner, reasoning) if reasoning else spinner

        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._live = Live(console=console, get_renderable=render, transient=True, redirect_stdout=False)
        self._live.start()

    def _stop_live(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
