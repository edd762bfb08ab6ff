"""Apply .gitignore files as git does, one folder level at a time."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from reread.documents.read_context import Unreadable
from reread.documents.text import decode_text
from reread.errors import InputError


@dataclass(frozen=True)
class Rule:
    base: str  # the folder that the pattern is relative to, with a closing slash
    pattern: re.Pattern[str]
    ignores: bool
    folders_only: bool


Rules = tuple[Rule, ...]


def inherited_rules(folder: Path) -> Rules:
    """The rules of the folders above `folder`, up to the root of its repository if it is in one."""
    rules: Rules = ()
    inside = False
    for parent in reversed(folder.parents):
        inside = inside or _is_repository(parent)
        if inside:
            rules = rules_within(parent, rules)
    return rules


def rules_within(folder: Path, inherited: Rules) -> Rules:
    """The rules for the entries of `folder`, weakest first. A repository inherits none."""
    if _is_repository(folder):
        inherited = _read_rules(folder / ".git" / "info" / "exclude", folder)
    return inherited + _read_rules(folder / ".gitignore", folder)


def exclusion_rules(globs: Sequence[str]) -> Rules:
    """A user's globs, which are read as the lines of a .gitignore file are."""
    rules = []
    for glob in globs:
        line = re.sub(r"^\./", "/", glob.replace(os.sep, "/"))
        if not (rule := _parse_rule(re.sub("^#", r"\\#", line), "")):
            raise InputError(f"Cannot exclude {glob!r}: it is not a valid glob. An example is '*.log'.")
        rules.append(rule)
    return tuple(rules)


def is_ignored(path: PurePath, is_folder: bool, rules: Rules) -> bool:
    spelled = path.as_posix()
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and spelled.startswith(rule.base):
            match = rule.pattern.search(spelled[len(rule.base) :].lstrip("/"))
            # pathspec captures the slash when it matched a folder above, which was judged on the way down.
            if match and not match.lastgroup:
                return rule.ignores
    return False


def is_excluded(file: PurePath, rules: Rules) -> bool:
    """Whether the rules match a file that was not reached by a walk, or any folder in its path."""
    return any(is_ignored(part, part != file, rules) for part in (file, *file.parents[:-1]))


def parse_rules(data: bytes, name: str, folder: PurePath) -> Rules:
    """The rules of an ignore file that applies to `folder`."""
    lines = decode_text(data, name, lambda _: None).splitlines()
    base = folder.as_posix().rstrip("/") + "/" if folder.parts else ""
    return tuple(rule for line in lines if (rule := _parse_rule(line, base)))


def _is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _read_rules(file: Path, folder: Path) -> Rules:
    # Git does not follow a link here either. Path's own tests raise in a folder that we may not enter.
    if not os.path.isfile(file) or os.path.islink(file):  # noqa: PTH113, PTH114
        return ()
    try:
        return parse_rules(file.read_bytes(), str(file), folder)
    except OSError as error:
        raise Unreadable(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error


def _parse_rule(line: str, base: str) -> Rule | None:
    from pathspec import GitIgnoreSpec

    folders_only = line.rstrip(" ").endswith("/")
    try:
        patterns = GitIgnoreSpec.from_lines([line.rstrip(" ")[:-1] if folders_only else line]).patterns
    except (ValueError, re.error):  # git passes over a malformed pattern too
        return None
    for pattern in patterns:
        if pattern.include is not None and (regex := getattr(pattern, "regex", None)):
            return Rule(base, regex, pattern.include, folders_only)
    return None
