"""Read email: the decoded headers, one form of the body, and the attachments as documents."""

import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.errors import HeaderParseError, InvalidBase64LengthDefect
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from typing import Any

from reread.documents.document import DocumentBuilder, Section
from reread.documents.formats import Format
from reread.documents.formats.embedded import Embedded
from reread.documents.read_context import Damaged, ReadContext, TooLarge, Unreadable
from reread.documents.text import codec_of, decode_text

_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
# A line of a body may start with "From " too, so a separator must have a header after it.
_SEPARATOR = re.compile(rb"(?:\A|\n)From [^\n]*\d\d:\d\d[^\n]*\n(?=[\w-]+:)")
_ESCAPED_FROM = re.compile(rb"\n>(>*From )")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_HTML_BODY = Format("html.read_mail_body", memory=2000)
_ENCODED_WORDS = re.compile(r"(?:=\?[!->@-~]+\?[BbQq]\?[ ->@-~]*\?=(?:\s+(?==\?))?)+")
_CHARSET = re.compile(rb'charset="?([\w-]+)', re.I)


class _RawHeaders(Compat32):
    """The default policy parses every header each time it is looked up, which makes a mailbox slow."""

    charset = ""  # of the body. Old mail programs write their headers in it too, without saying so.

    def header_fetch_parse(self, name: str, value: str) -> str:
        raw = re.sub(r"\r?\n", "", value).strip().encode(errors="surrogateescape")
        with suppress(UnicodeError):
            return raw.decode()
        return _header_text(raw, self.charset)


def read_message(data: bytes, context: ReadContext) -> DocumentBuilder:
    reader = MailReader(context)
    reader.add_message(_parse(_as_bytes(data, context), context), "", context)
    reader.embedded.report()
    return reader.content


def read_mailbox(data: bytes, context: ReadContext) -> DocumentBuilder:
    reader = MailReader(context)
    messages = [message for message in _SEPARATOR.split(_as_bytes(data, context)) if message.strip()]
    context.spend(len(messages), "members")
    for number, message in enumerate(messages, 1):
        label = f"message {number}"
        reader.content.add_marker(f"[Message {number}]", label=label)
        reader.add_message(_parse(_ESCAPED_FROM.sub(rb"\n\1", message), context), label, context)
    reader.embedded.report()
    return reader.content


def _as_bytes(data: bytes, context: ReadContext) -> bytes:
    """Undo what an editor may have done to the file: a byte order mark, UTF-16, or blank lines at the top."""
    if not data[:1].isascii():
        data = decode_text(data, context.name, context.warn).encode()
    return data.lstrip()


def _parse(data: bytes, context: ReadContext) -> Message:
    context.check(data.count(b"\nContent-Type:"), "members")
    charset = match[1].decode() if (match := _CHARSET.search(data)) else context.encoding or ""
    try:
        return message_from_bytes(data, policy=_RawHeaders(charset=charset))  # type: ignore[call-arg]
    except RecursionError:
        raise TooLarge(context.name, "levels of nesting", context.limits["levels of nesting"]) from None


class MailReader:
    def __init__(self, context: ReadContext) -> None:
        self.content = DocumentBuilder()
        self.embedded = Embedded(self.content, context)
        self._name = context.name

    def add_message(self, message: Message, label: str, context: ReadContext) -> None:
        name = ", ".join(filter(None, (self._name, label)))
        headers = [f"{key}: {_decoded(value)}\n" for key in _HEADERS for value in message.get_all(key, [])]
        self.content.add("".join(headers), Section(kind="lines", label=label))
        attachments = []
        for part in _parts(message):
            if part.get_content_type() in ("multipart/encrypted", "application/pkcs7-mime"):
                warning = f"{name} is encrypted or sealed, so its body was not read. Save a decrypted copy."
                context.skip(f"the body of {label or 'the message'}", warning, "encrypted")
            elif not _is_body(part):
                attachments.append(part)
            elif text := _body(part, name, context):
                self.content.end_paragraph()
                self.content.add(text.rstrip() + "\n", Section(label=label))
        context.spend(len(attachments), "members")
        for part in attachments:
            self._add_attachment(part, label, context)

    def _add_attachment(self, part: Message, label: str, context: ReadContext) -> None:
        content_type = part.get_content_type()
        name = _file_name(part)
        if not part.is_multipart():
            if "." not in name:
                name = (name or "unnamed") + (mimetypes.guess_extension(content_type) or "")
            self.embedded.add("attachment", name, lambda inner: _attached_bytes(part, inner), label)
            return
        inner: Any = part.get_payload()
        if content_type == "message/delivery-status":
            status = "".join(f"{key}: {value}\n" for block in inner for key, value in block.items())
            self.content.add(status, Section(kind="lines", label=label))
        elif part.get("Content-Transfer-Encoding", "").lower() == "base64":
            # The standard forbids this, but mail programs do it, and the parser leaves it encoded.
            inner[0]["Content-Transfer-Encoding"] = "base64"
            self.embedded.add("attachment", name or "message.eml", lambda _: _payload(inner[0]), label)
        else:
            name = name or _decoded(inner[0].get("Subject", "")) or "message"
            label = ", ".join(filter(None, (label, f"attachment {name}")))
            self.content.add_marker(f"[Attachment: {name}]", label=label)
            self.add_message(inner[0], label, context.inside("", name))


def _parts(part: Message) -> Iterator[Message]:
    """The parts that a mail program shows. Of several forms of one body, that is the richest."""
    content_type = part.get_content_type()
    if content_type in _SIGNATURES:
        return
    if not (content_type.startswith("multipart/") and part.is_multipart()) or content_type.endswith(
        "encrypted"
    ):
        yield part
        return
    children: Any = part.get_payload()
    forms = [list(_parts(child)) for child in children]
    if content_type == "multipart/alternative":
        bodies = [form for form in forms if any(_is_body(leaf) and _has_text(leaf) for leaf in form)]
        forms = [
            form if form in bodies[-1:] else [leaf for leaf in form if not _is_body(leaf)] for form in forms
        ]
    for form in forms:
        yield from form


def _is_body(part: Message) -> bool:
    is_text = (
        part.get_content_type() in ("text/plain", "text/html") or part.get_content_maintype() == "multipart"
    )
    return is_text and part.get_content_disposition() != "attachment" and not part.get_filename()


def _has_text(part: Message) -> bool:
    payload = _payload(part)
    if part.get_content_subtype() == "html":
        payload = re.sub(rb"<[^<>]*>|&nbsp;", b"", payload.rpartition(b"</head>")[2])
    return bool(payload.strip())


def _body(part: Message, name: str, context: ReadContext) -> str:
    try:
        text = _text(part, name, context).replace("\r\n", "\n")
        if part.get_content_subtype() == "html":
            return _HTML_BODY.read(text.encode("utf-8-sig"), context).text
    except TooLarge:
        raise
    except Unreadable as error:
        context.skip("a message's body", f"Skipped a message's body: {error}")
        return ""
    if str(part.get_param("format", "")).lower() == "flowed":  # A line that ends in a space continues.
        keeps_space = str(part.get_param("delsp", "")).lower() != "yes"
        text = re.sub(r"(?<!\n--) \n(?![\n>]) ?", " " * keeps_space, text)
    return text.strip("\n")


def _text(part: Message, name: str, context: ReadContext) -> str:
    encoding = _encoding(part.get_content_charset("")) or context.encoding
    return decode_text(_checked_payload(part, name, context), name, context.warn, encoding)


def _encoding(charset: str) -> str | None:
    """The codec for a declared charset. ASCII is what programs declare when they do not know."""
    return None if "ascii" in charset.lower() else codec_of(charset)


def _attached_bytes(part: Message, context: ReadContext) -> bytes:
    if part.get_content_maintype() == "text" and part.get_content_charset() and not _payload(part).isascii():
        return _text(part, context.name, context).encode("utf-8-sig")
    return _checked_payload(part, context.name, context)


def _checked_payload(part: Message, name: str, context: ReadContext) -> bytes:
    payload = _payload(part)
    if any(isinstance(defect, InvalidBase64LengthDefect) for defect in part.defects):
        raise Damaged(name, "its base64 is cut short")  # The parser has left it encoded.
    if part.defects:
        context.warn(f"{name} has a damaged part, so some of its text may be wrong or missing.")
    return payload


def _payload(part: Message) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _file_name(part: Message) -> str:
    name = part.get_param("filename", header="content-disposition") or part.get_param("name") or ""
    if isinstance(name, tuple):
        name = _header_text(name[2].encode("latin-1", errors="replace"), name[0] or "")
    return _decoded(name)


def _decoded(header: str) -> str:
    """A header's text. Neighbouring encoded words are decoded together, as they may split a character."""

    def words(run: re.Match[str]) -> str:
        with suppress(HeaderParseError):
            parts = decode_header(run[0])
            return "".join(_header_text(raw, (charset or "").partition("*")[0]) for raw, charset in parts)
        return run[0]

    return " ".join(_ENCODED_WORDS.sub(words, header).replace("\0", "").split())


def _header_text(raw: bytes, charset: str) -> str:
    with suppress(Unreadable):
        return decode_text(raw, "", lambda _: None, _encoding(charset))
    return raw.decode(errors="replace")
