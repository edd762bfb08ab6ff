"""List the files of a folder that a user would expect to be read."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from reread.documents.credentials import Secret, has_secret_name
from reread.documents.gitignore import Rules, inherited_rules, is_ignored, rules_within
from reread.documents.read_context import NeedsOcr, ReadContext, Skipped
from reread.support.extras import missing_extra

_NAMES_SHOWN = 3


def walk_folder(folder: Path, excluded: Rules) -> Iterator[tuple[str, Skipped | None]]:
    """Yield the relative path of each file, with why it is left out if it is. So too for folders left out.

    The order is a file manager's, with a folder's own files before its subfolders. Links are never
    followed, because they can loop, and can lead to files that the user did not mean to send.
    """
    root = folder.resolve()
    # A glob may be written from inside the folder, from where the user typed its name, or in full.
    bases = Path(), folder, folder.absolute()
    pending: list[tuple[Path, str, Rules]] = [(root, "", inherited_rules(root))]
    while pending:
        directory, prefix, rules = pending.pop()
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: name_order(entry.name))
        except OSError as error:
            name = prefix or "./"
            yield name, Skipped(name, "unreadable", f"Cannot read {folder / prefix}: {error.strerror}.")
            continue
        rules = rules_within(directory, rules)
        subfolders = []
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            relative = prefix + entry.name + "/" * is_folder
            if excluded and any(is_ignored(base / relative, is_folder, excluded) for base in bases):
                yield relative, Skipped(relative, "excluded")
            elif reason := _reason_to_skip(entry, is_folder, rules):
                yield relative, Skipped(relative, reason)
            elif is_folder:
                subfolders.append((Path(entry.path), relative, rules))
            else:
                yield relative, None
        pending += reversed(subfolders)


def name_order(name: str) -> tuple[object, str]:
    """A sort key that ignores case, and puts day2 before day10."""
    return _natural_key()(name), name


@cache
def _natural_key() -> Callable[[str], object]:
    from natsort import natsort_keygen, ns

    return natsort_keygen(alg=ns.PATH | ns.IGNORECASE)


def describe_skipped(skipped: Iterable[Skipped]) -> str:
    """Sum up what was skipped, such as `5 binary (a.so, b.so, c.so, ...); 1 hidden (.env)`."""
    by_reason = defaultdict(list)
    for entry in skipped:
        by_reason[entry.reason].append(entry.name)
    summary = "; ".join(
        f"{len(names):,} {reason} ({', '.join(names[:_NAMES_SHOWN])}{', ...' * (len(names) > _NAMES_SHOWN)})"
        for reason, names in sorted(by_reason.items())
    )
    if Secret.reason in by_reason:
        summary += ". A key or credential file is sent only if you name it"
    if NeedsOcr.reason in by_reason:
        summary += f". {missing_extra('ocr', 'OCR')}"
    return summary.rstrip(". ")


def report_skipped(name: str, skipped: Iterable[Skipped], context: ReadContext) -> None:
    """Give one warning for all that was left out of a folder or a file, except what the user excluded."""
    if unexpected := [entry for entry in skipped if entry.reason != "excluded"]:
        context.warn(f"In {name}, skipped {describe_skipped(unexpected)}.")


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$"))  # Office's lock files start with "~$".


def _reason_to_skip(entry: os.DirEntry[str], is_folder: bool, rules: Rules) -> str | None:
    if is_hidden(entry.name):
        return "hidden"
    if is_ignored(Path(entry.path), is_folder, rules):
        return "ignored by .gitignore"
    if entry.is_symlink():
        return "linked"
    if not is_folder and has_secret_name(entry.name):
        return Secret.reason
    return None if is_folder or entry.is_file() else "special"
