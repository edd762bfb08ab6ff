"""The file in which a chat is saved: its turns, what it cost, and a hash of each document."""

import glob
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from reread.asking.arguments import AskArguments
from reread.asking.chat_moves import new_names, renamed
from reread.asking.result import Result, Row
from reread.documents import Document
from reread.errors import InputError, explained_os_errors
from reread.method.problem import Turn
from reread.storage.json_file import read_saved
from reread.support.files import replacing
from reread.support.json_text import digest, dumps

_FORMAT, _VERSION = "reread chat", 1
_TOLD = ("answer", "meaning", "strategy", "sql")  # the fields of a `Turn` that outlast the model's cache
_MOST_NAMED = 5


class ChatFile:
    """Reads `resume`, and writes `save` or else `resume`. With neither, it does nothing."""

    def __init__(self, save: str | os.PathLike[str] | None, resume: str | os.PathLike[str] | None) -> None:
        if not all(isinstance(each, str | os.PathLike | None) for each in (save, resume)):
            raise InputError("`save` and `resume` must be the paths of files.")
        source, target = _resolved(resume), _resolved(save or resume)
        self.resumed, self.spent_usd, self._path = list[Row](), 0.0, target
        self._paths, self._hashes, self._reading = list[str](), dict[str, str](), dict[str, Any]()
        self._on_disk = self._stamp()
        if source:
            self._load(source)
        if target and target != source and self._on_disk and _read(target).get("turns"):
            raise InputError(
                f"{target} already holds a chat. Go on with it by `resume`, or choose another path."
            )

    def with_saved_files(self, arguments: AskArguments) -> AskArguments:
        """Return the arguments with the saved chat's files, if they name nothing to read."""
        if arguments.files or arguments.context:
            return arguments
        for path in self._paths:
            if not (os.access(path, os.F_OK) or glob.has_magic(path)):
                raise InputError(f"The saved chat read {path}, which is gone. Name the files to go on with.")
        here = Path.cwd()
        files = [
            each.relative_to(here) if each.is_relative_to(here) else each for each in map(Path, self._paths)
        ]
        given = {name: getattr(arguments, name) or value for name, value in self._reading.items()}
        return replace(arguments, files=files, **given)

    def note_documents(self, arguments: AskArguments, documents: Sequence[Document]) -> list[str]:
        """Record what was read. Return a warning for each way in which that differs from the saved chat's."""
        old, self._hashes = self._hashes, {each.name: digest(each.text) for each in documents}
        files = arguments.files or ()
        given = [files] if isinstance(files, str) or not isinstance(files, Sequence) else files
        self._paths = [
            str(Path(each).expanduser().absolute()) for each in given if isinstance(each, str | os.PathLike)
        ]
        self._reading = {"exclude": arguments.exclude, "encoding": arguments.encoding}
        if names := new_names(old, self._hashes):
            old = {names.get(name, name): each for name, each in old.items()}
            self.resumed = [
                replace(row, result=row.result and renamed(row.result, names)) for row in self.resumed
            ]
        return [*_differences(old, self._hashes)] if old else []

    def check_writable(self) -> None:
        """Raise an error now, and not after a paid call, if the chat cannot be saved."""
        if self._path:
            with explained_os_errors(f"Cannot save the chat to {self._path}"):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self._path.parent).close()

    def write(self, turns: Sequence[Row], spent_usd: float) -> None:
        """Replace the file atomically."""
        if not self._path:
            return
        saved = {"format": _FORMAT, "version": _VERSION, "spent_usd": spent_usd, "files": self._paths}
        saved |= {**self._reading, "documents": self._hashes, "turns": [*map(_turn_json, turns)]}
        if self._stamp() not in (None, self._on_disk):
            raise InputError(f"Another program has written {self._path}, so this chat is not saved there.")
        with explained_os_errors(f"Cannot save the chat to {self._path}"), replacing(self._path) as partial:
            partial.write_bytes(dumps(saved))
        self._on_disk = self._stamp()

    def _load(self, path: Path) -> None:
        saved = _read(path)
        try:
            self.resumed, self.spent_usd = [*map(_row_of, saved["turns"])], float(saved["spent_usd"])
            if not self.spent_usd >= 0:  # NaN would lift the cap too.
                raise ValueError(self.spent_usd)
            self._paths = _typed(list[str], saved["files"])
            self._hashes = _typed(dict[str, str], saved["documents"])
            self._reading = {
                name: _typed(str | list[str] | None, saved[name]) for name in ("exclude", "encoding")
            }
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The chat in {path} is damaged. Resume another copy.") from error

    def _stamp(self) -> tuple[int, int] | None:
        """Return what shows that the file has changed, or None if there is nothing in it to lose."""
        with explained_os_errors(f"Cannot save the chat to {self._path}"):
            status = self._path.stat() if self._path and self._path.exists() else None
        return (status.st_mtime_ns, status.st_size) if status and status.st_size else None


def _resolved(location: str | os.PathLike[str] | None) -> Path | None:
    path = Path(location).expanduser().resolve() if location else None
    if path and os.access(path, os.F_OK) and not path.is_file():
        raise InputError(f"Cannot keep a chat in {path}, which is not a file. Choose another path.")
    return path


def _read(path: Path) -> dict[str, Any]:
    return read_saved(path, _FORMAT, _VERSION, "reread")


def _turn_json(row: Row) -> dict[str, Any]:
    assert row.result is not None
    told = {name: getattr(row.result._turn, name) for name in _TOLD}
    result = {name: value for name, value in row.result.to_json().items() if name != "traces"}
    return {"question": row.question, "told": told, "result": result | {"cited": row.result.cited}}


def _row_of(saved: dict[str, Any]) -> Row:
    types, question = get_type_hints(Result), _typed(str, saved["question"])
    values = {name: _typed(types[name], value) for name, value in saved["result"].items() if name in types}
    turn = Turn(question, **{name: _typed(str, saved["told"][name]) for name in _TOLD})
    message = {"role": "assistant", "content": values["answer"]}
    return Row(None, question, Result(**values, traces=[], message=message, question=question, _turn=turn))


def _typed(kind: Any, value: Any) -> Any:
    return _adapter(kind).validate_python(value)


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _differences(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    """A document that only moved has the same hash, and so is no difference."""
    old_hashes, new_hashes = {*old.values()}, {*new.values()}
    lost = [name for name in old if old[name] not in new_hashes]
    for change, names in {
        "Changed": [name for name in new if name in old and new[name] != old[name]],
        "No longer read": [name for name in lost if name not in new],
        "New": [name for name in new if name not in old and new[name] not in old_hashes],
    }.items():
        if names:
            listed = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
            yield f"{change} since the chat was saved: {listed}. Its earlier answers may no longer hold."
