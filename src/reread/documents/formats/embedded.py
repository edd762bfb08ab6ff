"""Read the files inside a file, such as attachments and the members of an archive."""

from collections.abc import Callable
from concurrent.futures import CancelledError

from reread.documents.credentials import Secret, has_secret_name, refuse_secrets
from reread.documents.document import DocumentBuilder
from reread.documents.folders import report_skipped
from reread.documents.formats import extract
from reread.documents.read_context import ReadContext, Skipped, TooLarge, Unreadable

Load = Callable[[ReadContext], bytes]


class Embedded:
    """Adds inner files to a document's content. One that cannot be read is skipped with a warning."""

    def __init__(self, content: DocumentBuilder, context: ReadContext) -> None:
        self.content = content
        self.skipped: list[Skipped] = []
        self._context = context

    def read(self, label: str, name: str, load: Load) -> DocumentBuilder | None:
        """Read an inner file, or list it as skipped and return None."""
        if self._context.cancelled and self._context.cancelled.is_set():
            raise CancelledError
        context = self._context.inside(label, name)
        try:
            if has_secret_name(name):
                raise Secret(context.name)
            content = extract(load(context), context)
            refuse_secrets(content.text, context.name, context.suffix)
            return content
        except TooLarge:
            raise
        except Unreadable as error:
            self.skip(label, name, error.reason, str(error))
            if not error.is_routine:
                context.warn(f"Skipped: {error}")
            return None

    def skip(self, label: str, name: str, reason: str, error: str = "") -> None:
        self.skipped.append(Skipped(name, reason, error))
        self._context.skipped.append(Skipped(f"{self._context.name}, {label}", reason, error))

    def add(self, noun: str, name: str, load: Load, within: str = "") -> None:
        """Add an inner file under a marker such as `[Attachment: lease.pdf]`."""
        name = " ".join(name.split())
        label = ", ".join(filter(None, (within, f"{noun} {name}")))
        if inner := self.read(label, name, load):
            self.content.add_marker(f"[{noun.capitalize()}: {name}]", label=label)
            self.content.include(inner, label)
        elif noun != "member":  # The text around an attachment may refer to it.
            self.content.add_marker(f"[{noun.capitalize()}: {name}, which could not be read]", label=label)

    def report(self) -> None:
        report_skipped(self._context.name, self.skipped, self._context)
