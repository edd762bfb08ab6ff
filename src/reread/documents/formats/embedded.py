"""Read the files inside a file, such as attachments and the members of an archive."""

from collections.abc import Callable
from concurrent.futures import CancelledError

from reread.documents.document import DocumentBuilder
from reread.documents.folders import report_skipped
from reread.documents.formats import extract
from reread.documents.read_context import ReadContext, Skipped, TooLarge, Unreadable


class Embedded:
    """Adds inner files to a document's content. One that cannot be read is skipped with a warning."""

    def __init__(self, content: DocumentBuilder, context: ReadContext) -> None:
        self.content = content
        self.skipped: list[Skipped] = []
        self._context = context

    def add(self, noun: str, name: str, load: Callable[[ReadContext], bytes], within: str = "") -> None:
        """Add a file under a marker such as `[Attachment: lease.pdf]`. `load` gives its bytes."""
        if self._context.cancelled and self._context.cancelled.is_set():
            raise CancelledError
        name = " ".join(name.split())
        label = ", ".join(filter(None, (within, f"{noun} {name}")))
        context = self._context.inside(label, name)
        try:
            inner = extract(load(context), context)
        except TooLarge:
            raise
        except Unreadable as error:
            self.skipped.append(Skipped(name, error.reason, str(error)))
            if not error.is_routine:
                context.warn(f"Skipped: {error}")
            if noun != "member":  # The text around an attachment may refer to it.
                self.content.add_marker(
                    f"[{noun.capitalize()}: {name}, which could not be read]", label=label
                )
            return
        self.content.add_marker(f"[{noun.capitalize()}: {name}]", label=label)
        self.content.include(inner, label)

    def report(self) -> None:
        report_skipped(self._context.name, self.skipped, self._context)
