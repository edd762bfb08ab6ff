"""Keys and credentials reach a model only if the user names their file."""

import base64
import gzip
import json
import random
from email.message import EmailMessage
from pathlib import Path

import pytest

from reread.documents import read_inputs
from tests.documents.samples import docx, paragraph, zipped

RANDOM = base64.b64encode(random.Random(0).randbytes(300)).decode()
LETTERS = "".join(filter(str.isalnum, RANDOM))
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{RANDOM[:70]}\n-----END OPENSSH PRIVATE KEY-----\n"
NAMES = "id_rsa id_ed25519_sk server.pem TLS.KEY credentials.json prod.env terraform.tfstate.backup"
NAMES += " prod.tfvars aws/credentials ann_accessKeys.csv secrets.yaml client_secret_1.json kubeconfig"
NAMES += " app.env.test app.env.production.local"
SECRETS = dict.fromkeys(NAMES.split(), "private") | {
    "notes.txt": KEY,
    "windows.txt": KEY.replace("\n", "\r\n").encode("utf-16"),
    "old.gz": gzip.compress(KEY.encode()),
    "handover.docx": docx(paragraph(KEY)),
    "project-1.json": json.dumps({"private_key": KEY.replace("OPENSSH ", "")}),
    "cluster.yaml": f"client-key-data: {base64.b64encode(KEY.encode()).decode()}",
    "state.json": json.dumps({"version": 4, "terraform_version": "1.9.0", "serial": 3}, indent=2),
    "users.csv": f"Access key ID,Secret access key\nAKIA{LETTERS[:16].upper()},{RANDOM[20:60]}\n",
    "deploy.py": f'TOKEN = "ghp_{LETTERS[:36]}"',
    "run.md": f"export KEY=sk-ant-api03-{LETTERS[:90]}",
    "app.ini": "[db]\r\npassword = tr0ub4dor&3\r\n",
    "config.json": '{"apiKey": "f3a9c2d41b7e"}',
    "database.yml": "url: postgres://app:s3cr3tpass@db/app",
    "stack.yml": "environment:\n  - POSTGRES_PASSWORD=s3cr3tpass\n",
    "short.json": '{"user":"app","password":"s3cr3tpass"}',
    "noted.ini": "password = s3cr3tpass  # the live one\n",
    "backup.sh": "DB_PASS=s3cr3tpass\n",
    "web.config": '<add connectionString="Server=db;Password=s3cr3tpass;"/>',
    "docker.json": json.dumps({"auths": {"registry": {"auth": RANDOM[:24]}}}, indent=2),
    "main.tf": 'passphrase = "s3cr3tpass"',
    "app.ini.bak": "password = s3cr3tpass",
    "chat.py": f'KEY = "gsk_{LETTERS[:52]}"',
}
ORDINARY = {
    "id_rsa.pub": f"ssh-rsa {RANDOM}",
    "secrets.py": "def token(password):\n    password = hash2(password)\n",
    "credentials.md": "A key starts with -----BEGIN RSA PRIVATE KEY----- and ends likewise.",
    "env.py": f'HEADER = "-----BEGIN PRIVATE KEY-----"\nEND = "-----END PRIVATE KEY-----"\n# {RANDOM}',
    "env.example": "API_KEY=your-key-123\nPASSWORD=${PASSWORD1}\nTOKEN=ghp_" + "x" * 36,
    "compose.yml": "POSTGRES_PASSWORD: postgres\nurl: http://localhost:8000/a@b\nmax_token: 10000000",
    "trade secrets.txt": "The secret: never tell. See the risk-" + LETTERS[:32],
    "aws.md": "AKIAIOSFODNN7EXAMPLE wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(files):
    for name, content in files.items():
        (path := Path("d", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read(*sources):
    return read_inputs(sources, warn=lambda _: None)


def test_a_folders_secrets_are_skipped_and_listed_and_the_rest_is_read():
    make(SECRETS | ORDINARY)
    warnings = []
    inputs = read_inputs("d", warn=warnings.append)
    assert {document.name for document in inputs.documents} == set(ORDINARY)
    assert {each.name: each.reason for each in inputs.skipped} == dict.fromkeys(SECRETS, "secret")
    assert not inputs.gaps and not any(each.error for each in inputs.skipped)
    assert len(warnings) == 1 and "sent only if you name it" in warnings[0]


def test_an_archives_secrets_are_skipped_likewise():
    Path("a.zip").write_bytes(zipped(SECRETS | ORDINARY))
    inputs = read("a.zip")
    assert inputs.documents[0].text.count("[Member: ") == len(ORDINARY)
    assert {str(each) for each in inputs.skipped_parts} == {f"a.zip, member {n} (secret)" for n in SECRETS}


def test_an_attached_key_is_skipped():
    mail = EmailMessage()
    mail.set_content("Here it is.")
    mail.add_attachment(KEY, filename="access.txt")
    Path("a.eml").write_bytes(bytes(mail))
    assert RANDOM[:70] not in read("a.eml").documents[0].text


@pytest.mark.parametrize("name", ["id_rsa", "notes.txt", "handover.docx"])
def test_naming_a_secret_sends_it(name):
    make({"a.txt": "a", name: SECRETS[name]})
    for sources in ([f"d/{name}"], ["d", f"d/{name}"], [f"d/{name}", "d"]):
        inputs = read(*sources)
        assert [each.name for each in inputs.documents].count(f"d/{name}") == 1 and not inputs.skipped
    assert [each.name for each in read("d").documents] == ["a.txt"]


def test_a_long_file_with_a_secret_in_it_is_a_gap():
    make({"a.txt": "a", "run.log": "started\n" * 5000 + KEY})
    assert [str(gap) for gap in read("d").gaps] == ["run.log (holding a secret)"]
