import base64
import struct
from email.message import EmailMessage
from urllib.parse import quote

import pytest
from compressed_rtf import compress

from tests.documents.samples import compound_file, pdf, pdf_text, places, read

HEAD = "From: Zoë <zoe@example.com>\nSubject: Rent – März\n\n"


def message(body="The rent is €500."):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Zoë <zoe@example.com>", "Rent – März"
    mail.set_content(body, cte="base64")
    return mail


def with_lease():
    mail = message()
    mail.add_alternative('<meta charset="iso-8859-1"><p>The rent is <b>€500</b>.', subtype="html")
    mail.add_attachment(pdf(pdf_text("No pets")), "application", "octet-stream", filename="léase.pdf")
    return bytes(mail)


def mailbox(*messages):
    return b"\n".join(b"From zoe@example.com Thu Feb  1 10:00:00 2024\n" + each for each in messages)


@pytest.mark.parametrize("name", ["a.eml", "A.EML", "download"])
@pytest.mark.parametrize(
    "save",
    [bytes, lambda data: data.replace(b"\n", b"\r\n"), lambda data: data.decode().encode("utf-16")],
    ids=["unix", "windows", "notepad"],
)
def test_a_message_gives_its_headers_one_body_and_its_attachments(tmp_path, name, save):
    expected = HEAD + "The rent is €500.\n\n[Attachment: léase.pdf]\n[Page 1]\nNo pets\n"
    assert read(tmp_path, name, save(with_lease())) == (expected, [])


def test_places_name_the_message_and_the_attachment():
    assert places(mailbox(bytes(message("Hello")), with_lease()), "a.mbox", "Hello", "No pets") == [
        "a.mbox, message 1",
        "a.mbox, message 2, attachment léase.pdf, page 1",
    ]


def test_a_line_that_starts_with_from_does_not_start_a_message(tmp_path):
    text, _ = read(tmp_path, "a.mbox", mailbox(b"Subject: a\n\n>From now on\n\nFrom 10:00 we meet\nhere\n"))
    assert text == "[Message 1]\nSubject: a\n\nFrom now on\n\nFrom 10:00 we meet\nhere\n"


@pytest.mark.parametrize(
    ("charset", "encoding", "body"),
    [
        ("iso-8859-1", "cp1252", "“€5”"),
        ("koi8-r", "koi8-r", "Да"),
        ("iso-2022-jp", "iso-2022-jp", "契約"),
        ("us-ascii", "utf-8", "Zoë"),
        ("unknown-8bit", "utf-8", "Zoë"),
    ],
)
def test_a_body_is_decoded_by_its_charset_unless_that_is_false(tmp_path, charset, encoding, body):
    data = f"Content-Type: text/plain; charset={charset}\n\n{body}".encode(encoding)
    assert read(tmp_path, "a.eml", data) == (body + "\n", [])


def test_a_forwarded_message_is_read(tmp_path):
    mail = message("See below.")
    mail.add_attachment(message("The first offer."))
    text, _ = read(tmp_path, "a.eml", bytes(mail))
    assert text == f"{HEAD}See below.\n\n[Attachment: Rent – März]\n{HEAD}The first offer.\n"


def test_a_bad_attachment_is_named_and_the_body_is_kept(tmp_path):
    mail = message()
    mail.add_attachment(b"%PDF-1.7 cut", "application", "pdf", filename="../lease.pdf")
    text, warnings = read(tmp_path, "a.eml", bytes(mail))
    assert text.endswith("€500.\n\n[Attachment: ../lease.pdf, which could not be read]\n")
    assert "a.eml, attachment ../lease.pdf is damaged" in warnings[0]
    assert not list(tmp_path.parent.glob("*.pdf")) + list(tmp_path.rglob("*.pdf"))


def test_an_encrypted_body_gets_a_warning(tmp_path):
    data = "Subject: a\nContent-Type: application/pkcs7-mime\n\nMIAGCSqG"
    text, [warning] = read(tmp_path, "a.eml", data)
    assert (text, "is encrypted" in warning) == ("Subject: a\n", True)


def test_an_attachment_that_was_cut_short_is_not_sent_as_base64(tmp_path):
    mail = message()
    mail.add_attachment(b"a,b\n1,2\n3,4\n", "text", "csv", filename="a.csv")
    text, warnings = read(tmp_path, "a.eml", bytes(mail).replace(b"MgozLDQK", b"MgozL"))
    assert text.endswith("[Attachment: a.csv, which could not be read]\n") and "cut short" in warnings[0]


def test_a_body_that_is_only_a_picture_gets_a_warning(tmp_path):
    mail = message()
    mail.set_content('<img src="offer.png">', subtype="html")
    assert "1 picture" in read(tmp_path, "a.eml", bytes(mail))[1][0]


@pytest.mark.parametrize(
    ("label", "data", "text"),
    [
        ("gb2312", "镕湖𠀀".encode("gb18030"), "镕湖𠀀"),
        ("ks_c_5601-1987", "똠방".encode("cp949"), "똠방"),
        ("Shift_JIS", "①髙".encode("cp932"), "①髙"),
        ("ISO-2022-JP", b"\x1b$B-!7@Ls|b\x1b(I1\x1b(B", "①契約髙ｱ"),
        ("euc-jp", b"\xad\xa1\xb7\xc0", "①契"),
        ("latin1", b"\x93\x805\x94", "“€5”"),
        ("windows-874", "ไทย".encode("cp874"), "ไทย"),
        ("iso-8859-8-i", "שלום".encode("iso8859-8"), "שלום"),
        ("utf-7", b"Zo+AOs-", "Zoë"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_charsets_label_means_what_it_does_in_a_browser(tmp_path, label, data, text):
    half = [base64.b64encode(part).decode() for part in (data[:1], data[1:])]
    mail = (
        f"Subject: Re: =?{label}?B?{half[0]}?=\n =?{label}?B?{half[1]}?= ok\n"
        f"Content-Type: multipart/mixed; boundary=b\n\n"
        f"--b\nContent-Type: text/plain; charset={label}\n\nBODY\n"
        f"--b\nContent-Disposition: attachment; filename*={label}''{quote(data)}.txt\n\nx\n--b--\n"
    )
    expected = f"Subject: Re: {text} ok\n\n{text}\n\n[Attachment: {text}.txt]\nx"
    assert read(tmp_path, "a.eml", mail.encode().replace(b"BODY", data)) == (expected, [])


def test_a_raw_header_has_the_charset_of_the_body(tmp_path):
    data = "Subject: Да\nContent-Type: text/plain; charset=koi8-r\n\nНет".encode("koi8-r")
    assert read(tmp_path, "a.eml", data) == ("Subject: Да\n\nНет\n", [])


def outlook_storage(offset, properties, **storages):
    """Text, bytes and numbers by their property's id. `offset` is the size of the header."""
    table = bytes(offset)
    for key, value in properties.items():
        kind = {str: 0x1F, bytes: 0x102, int: 0x03}[type(value)]
        table += struct.pack("<HHIQ", kind, key, 0, value if kind == 0x03 else 0)
        if kind != 0x03:
            storages[f"__substg1.0_{key:04X}{kind:04X}"] = (
                value.encode("utf-16-le") if kind == 0x1F else value
            )
    return storages | {"__properties_version1.0": table}


def test_an_outlook_message_is_read_with_its_attachments(tmp_path):
    inner = outlook_storage(24, {0x37: "Offer", 0x1009: compress(rb"{\rtf1 First offer}")})
    storages = {
        "__recip_version1.0_#00000000": outlook_storage(
            8, {0x3001: "Bo", 0x39FE: "bo@example.com", 0xC15: 2}
        ),
        "__attach_version1.0_#00000000": outlook_storage(
            8, {0x3707: "léase.pdf", 0x3701: pdf(pdf_text("No pets"))}
        ),
        "__attach_version1.0_#00000001": outlook_storage(8, {}, **{"__substg1.0_3701000D": inner}),
        "__attach_version1.0_#00000002": outlook_storage(8, {0x3707: "plan.docx"}),
    }
    properties = {0x37: "Rent – März", 0xC1A: "Zoë", 0xC1F: "zoe@example.com", 0x1000: "The rent is €500."}
    text, [warning] = read(tmp_path, "a.msg", compound_file(outlook_storage(32, properties, **storages)))
    assert text == (
        'From: "Zoë" <zoe@example.com>\nCc: Bo <bo@example.com>\nSubject: Rent – März\n\nThe rent is €500.'
        "\n\n[Attachment: léase.pdf]\n[Page 1]\nNo pets\n\n"
        "[Attachment: Offer]\nSubject: Offer\n\n[Attachment: body.rtf]\nFirst offer\n"
    )
    assert "attachment plan.docx is a link" in warning


def test_a_space_after_a_header_does_not_leave_the_body_encoded(tmp_path):
    data = bytes(message()).replace(b"base64\n", b"base64 \n")
    assert read(tmp_path, "a.eml", data) == (HEAD + "The rent is €500.\n", [])
