"""Read an Outlook .msg file, by turning it into an ordinary message."""

from dataclasses import replace
from email.message import Message
from email.mime.application import MIMEApplication
from email.mime.message import MIMEMessage
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import format_datetime
from typing import Any

import oxmsg
from compressed_rtf import decompress

from reread.documents.document import DocumentBuilder
from reread.documents.formats.mail import MailReader
from reread.documents.read_context import ReadContext

_RECIPIENT_TYPE, _RTF_BODY, _SHORT_FILE_NAME = 0x0C15, 0x1009, 0x3704
_RECIPIENT_HEADERS = {2: "Cc", 3: "Bcc"}
_INNER_STORAGE, _PROPERTIES = "__substg1.0_3701000D", "__properties_version1.0"


def read_outlook(data: bytes, context: ReadContext) -> DocumentBuilder:
    reader = MailReader(context)
    reader.add_message(_as_mail(oxmsg.Message.load(data), context), "", context)
    reader.embedded.report()
    return reader.content


def _as_mail(source: Any, context: ReadContext) -> Message:
    mail = MIMEMultipart()
    date = source.sent_date and format_datetime(source.sent_date)
    for name, value in (("From", source.sender), ("Date", date), ("Subject", source.subject)):
        if value:
            mail[name] = value
    for recipient in source.recipients:
        name = _RECIPIENT_HEADERS.get(recipient.properties.int_prop_value(_RECIPIENT_TYPE), "To")
        mail[name] = f"{recipient.name} <{recipient.email_address}>".removesuffix(" <>")
    if body := source.html_body or source.body:
        mail.attach(MIMEText(body.rstrip("\0"), "html" if source.html_body else "plain", "utf-8"))
    elif packed := source.properties.binary_prop_value(_RTF_BODY):
        mail.attach(_attachment("body.rtf", decompress(packed)))
    for attached in source.attachments:
        name = attached.file_name or attached.properties.str_prop_value(_SHORT_FILE_NAME) or "unnamed"
        if attached.file_bytes is not None:
            mail.attach(_attachment(name.rstrip("\0"), attached.file_bytes))
        elif inner := _attached_message(attached):
            mail.attach(MIMEMessage(_as_mail(inner, context)))
        else:
            warning = f"In {context.name}, attachment {name} is a link or an object, which was not read."
            context.skip(f"attachment {name}", warning, "unsupported")
    return mail


def _attachment(name: str, data: bytes) -> Message:
    part = MIMEApplication(data)
    part.add_header("Content-Disposition", "attachment", filename=name)
    return part


def _attached_message(attached: Any) -> Any:
    """oxmsg opens only a file's top message. An attached one differs by 8 bytes before its properties."""
    for storage in attached._storage.storages:
        if storage.name == _INNER_STORAGE and any(each.name == _PROPERTIES for each in storage.streams):
            streams = [
                replace(each, bytes_=bytes(8) + each.bytes_) if each.name == _PROPERTIES else each
                for each in storage.streams
            ]
            return oxmsg.Message(replace(storage, streams=streams))
    return None
