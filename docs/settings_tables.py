"""Rewrite the tables of settings.md from `Settings` and the command: `python -m docs.settings_tables`."""

import re
from pathlib import Path

import typer

from docs.markdown import table
from reread.cli.main import build_app
from reread.settings import Settings
from reread.support.options import options_of

PAGE = Path(__file__).with_name("settings.md")
_GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)


def _section(title: str, flags: list[tuple[str, str]]) -> str:
    rows = ((f"`{name}`", meaning) for name, meaning in flags)
    return f"## {title}\n\n{table(['Flag', 'Meaning'], rows)}\n"


def tables() -> str:
    options = {name: option for name, (_, option) in options_of(Settings).items()}
    model, method = [], []
    for name, option in sorted(options.items(), key=lambda item: item[0] != "model"):
        flag = f"--{name.replace('_', '-')} {option.metavar}".strip() if option.flag_type else f"{name}="
        (model if option.group == "model" else method).append((flag, option.help))
    own = [
        (f"{flag.opts[-1]} {flag.metavar or ''}".strip(), flag.help)
        for flag in typer.main.get_command(build_app()).commands["ask"].params
        if flag.name not in options and flag.opts[-1].startswith("--")
    ]
    sections = {"The model": model, "The method and the cap": method, "Only for ask": own}
    return "".join(_section(*each) for each in sections.items())


def updated_page() -> str:
    return _GENERATED.sub(lambda _: tables(), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
