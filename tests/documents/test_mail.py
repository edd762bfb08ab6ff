from email.message import EmailMessage

import pytest

from tests.documents.samples import pdf, pdf_text, places, read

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
