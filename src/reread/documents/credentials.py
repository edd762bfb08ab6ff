"""Recognise key and credential files, which are sent to a model only if the user names them."""

import re
from pathlib import PurePath

from reread.documents.read_context import Unreadable

_NAME = re.compile(
    r"""( (.*[._-])?id_(rsa|dsa|ecdsa|ed25519)[\w-]* | ssh_host_\w+_key
        | .+\.(pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|tfstate(\.\d+)?|tfvars(\.json)?)
        | (.*\.)?env(\.(local|dev|development|staging|prod|production))?
        | (.*[._-])?(kubeconfig|htpasswd|netrc|pgpass(\.conf)?|npmrc|pypirc) | g?shadow | wp-config\.php
        | (.*[._ -])?(credentials|creds|secrets|passwords|(api|access)[_-]?keys?)(\.(local|dev|prod\w*))?
          (\.(json|ya?ml|toml|ini|cfg|conf|properties|csv))?
        | (credentials|secrets|passwords?|api[_-]?keys?)\.(txt|xml)
        | (client_secret.*|(.*[._-])?service[_-]?account([_-]?key)?|token)\.json
        )(\.(gz|bz2|xz|bak|backup|old|orig)|~)*""",
    re.I | re.X,
)
# Each pattern starts with fixed text, for which a search is fast. They match a secret, not talk of one.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}(?:(?!-{4}).|\n){0,300}?[A-Za-z0-9+/]{60}",
        r"PuTTY-User-Key-File-\d: [\s\S]{0,3000}\nPrivate-Lines: \d",
        r"LS0tLS1CRUdJTiB(?:SU0EgUFJJVkFURS|FQyBQUklWQVRF|QUklWQVRF|PUEVOU1NI)[A-Za-z0-9+/]{60}",  # in base64
        r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
        r'"terraform_version": ?"[^"]*",\s*"serial": ?\d',
        r"AKIA[A-Z0-9]{16}\b[\s\S]{0,100}?[\s\"',=:][A-Za-z0-9+/]{40}(?![\w+/])",  # an AWS key and its secret
        r"AccountKey=[A-Za-z0-9+/]{86}==",  # Azure
        r"gh[pousr]_[A-Za-z0-9]{36}",
        r"github_pat_\w{82}",
        r"glpat-[\w-]{20}",
        r"sk-(?<![\w-]sk-)(?:(?:ant|proj|svcacct|admin|or)-[\w-]{40}|[A-Za-z0-9]{32})",  # model providers
        r"hf_(?<!\whf_)[A-Za-z]{34}\b",
        r"sk_live_[A-Za-z0-9]{24}",  # Stripe
        r"xox[abpr]-\d{8,}-[\w-]{20}",  # Slack
        r"SG\.[\w-]{22}\.[\w-]{43}",  # SendGrid
        r"npm_[A-Za-z0-9]{36}",
        r"pypi-AgE[\w-]{50}",
    )
]
# A password has no fixed shape, so it is looked for only where settings are kept, and must hold a digit.
_SETTINGS_SUFFIXES = ".json .yaml .yml .toml .ini .cfg .cnf .conf .config .properties .txt .sh"
_PASSWORD = re.compile(
    r"""( ^[ \t{]*(export[ ])?["']?[\w.-]{0,60}
          (password|passwd|secret|(?<![a-z])token|(api|auth|secret|access)[_-]?(key|token))
          ["']?[ \t]*[=:][ \t]*["']?
        | ://[\w.%-]{0,60}:(?=[^\s@/]{8,200}@)
        )(?=[^\s"'@]{0,200}\d)(?=[^\s"'@]{0,200}[a-z])
        (?!\w+://|[$%/~.])[^\s"'<>{}()[\]]{8,200}(?=["'@]|\s*$)""",
    re.I | re.M | re.X,
)
_PLACEHOLDER = re.compile(r"example|sample|dummy|fake|your|change_?me|placeholder|\.\.\.|x{6}|0{8}", re.I)
_SMALL_CHARS = 20_000


class Secret(Unreadable):
    reason = "secret"
    is_routine = True

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} holds a key or a password. To send it, name it to `reread ask` itself.")


class HoldsSecret(Secret):
    """A long file with a secret in it, such as a log. The rest of its text is a loss."""

    reason = "holding a secret"
    is_routine = False


def has_secret_name(path: str) -> bool:
    return _NAME.fullmatch(PurePath(path).name[-255:]) is not None


def refuse_secrets(text: str, name: str, suffix: str) -> None:
    """Raise Secret if the text holds a private key, a service's token, or a setting with a password."""
    is_small = len(text) <= _SMALL_CHARS
    is_settings = is_small and suffix in ("", *_SETTINGS_SUFFIXES.split())
    for pattern in [*_SECRETS, _PASSWORD] if is_settings else _SECRETS:
        if any(not _PLACEHOLDER.search(match[0]) for match in pattern.finditer(text)):
            raise Secret(name) if is_small else HoldsSecret(name)
