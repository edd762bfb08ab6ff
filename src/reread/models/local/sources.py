"""Resolve the name after `local:` to a model's shape, and to a function that fetches its file."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from reread.errors import InputError
from reread.models.local import hub
from reread.models.local.defaults import DEFAULT, DEFAULT_BUILD, DEFAULT_FILE, DEFAULT_SHAPE, defaults_for
from reread.models.local.shape import ModelShape, read_metadata, shape_of
from reread.support.files import home

_QUANTISATIONS = ("Q8_0", "Q4_K_M")  # The first is preferred.
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_REPOSITORY = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>.+\.gguf)|:(?P<quantisation>\w+))?")
_CONVERSION = 1  # Raise this when the converter's output changes.


@dataclass(frozen=True)
class ModelSource:
    name: str
    shape: ModelShape
    fetch: Callable[[], Path]
    repo: str = ""


def locate(spec: str) -> ModelSource:
    """Find the model that `spec` names, without downloading its weights."""
    path = Path(os.path.expanduser(spec))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        return ModelSource(spec, file_shape(path), lambda: path)
    named = _REPOSITORY.fullmatch(spec)
    if not named or (spec.endswith(".gguf") and not named["file"]):
        raise InputError(
            f"There is no model file named {spec}. After local: give a GGUF file, or a hub repository as "
            f"owner/name, owner/name:Q8_0 or owner/name/file.gguf."
        )
    return _in_repository(spec, named["repo"], named["file"], named["quantisation"])


def file_shape(path: Path) -> ModelShape:
    try:
        with path.open("rb") as file:
            metadata = read_metadata(file.read, str(path))
        return shape_of(metadata, sum(Path(part).stat().st_size for part in _parts(str(path))), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def converted_path(repo: str) -> Path:
    return home() / "models" / f"{repo.replace('/', '--')}.v{_CONVERSION}.gguf"


def _in_repository(spec: str, repo: str, filename: str | None, quantisation: str | None) -> ModelSource:
    if spec == repo and (done := converted_path(repo)).exists():
        return ModelSource(spec, file_shape(done), lambda: done, repo)
    if spec == DEFAULT:
        return ModelSource(spec, DEFAULT_SHAPE, _fetch_default, repo)
    if not filename:
        files = hub.files(repo)
        if spec == repo and "config.json" in files and not any(name.endswith(".gguf") for name in files):
            return _to_convert(repo, files)
        filename = _choose(repo, files, quantisation)
    parts = _parts(filename)
    size = sum(hub.size(repo, part) for part in parts)
    shape = shape_of(hub.gguf_metadata(repo, filename), size, spec)
    return ModelSource(spec, shape, lambda: hub.download(repo, parts)[0], repo)


def _choose(repo: str, files: Sequence[str], quantisation: str | None) -> str:
    models = sorted(f for f in files if f.endswith(".gguf") and "mmproj" not in f and _parts(f)[0] == f)
    for wanted in (quantisation,) if quantisation else _QUANTISATIONS:
        for name in models:
            if re.search(rf"(?<![a-z0-9]){wanted}[.-]", name, re.IGNORECASE):
                return name
    if len(models) == 1 and not quantisation:
        return models[0]
    if not models:
        raise InputError(f"{repo} has no GGUF file. Name a repository that has; they usually end in -GGUF.")
    raise InputError(f"Choose a file, as local:{repo}/FILE. The repository has {', '.join(models)}.")


def _parts(filename: str) -> list[str]:
    """A large model comes in numbered parts. llama.cpp is given the first and finds the rest."""
    if not (split := _PART.search(filename)):
        return [filename]
    stem, count = filename[: split.start()], split[2]
    return [f"{stem}-{number:05}-of-{count}.gguf" for number in range(1, max(1, int(count)) + 1)]


def _fetch_default() -> Path:
    try:
        return hub.download(DEFAULT_BUILD, [DEFAULT_FILE])[0]
    except hub.Unavailable:
        return _to_convert(DEFAULT, hub.files(DEFAULT)).fetch()


def _to_convert(repo: str, files: Sequence[str]) -> ModelSource:
    from reread.models.local.convert import Description, write_gguf  # numpy is slow to import.

    defaults = defaults_for(repo)

    def text(name: str) -> str:
        return hub.download(repo, [name])[0].read_text(encoding="utf-8") if name in files else ""

    weights = [name for name in files if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", name)]
    try:
        config, tokenizer, settings = (
            json.loads(text(f"{name}.json") or "{}") for name in ("config", "tokenizer", "tokenizer_config")
        )
        template = text("chat_template.jinja") or settings.get("chat_template", "")
        if isinstance(template, list):  # Some repositories have a second template for tool use.
            template = {each["name"]: each["template"] for each in template}["default"]
        if defaults.template:  # The file then also works well with a server that the user starts.
            template = defaults.template.read_text("utf-8")
        description = Description(repo, config, tokenizer, settings, template)
        metadata = description.metadata()
    except (json.JSONDecodeError, LookupError, TypeError) as error:
        raise InputError(f"The files of {repo} are incomplete ({error!r}). Name a GGUF build.") from error
    if not weights:
        raise description.unsupported("it has no safetensors weights")

    # A weight of 16 bits takes 8.5 bits at Q8_0, and about 5 at Q4_0 with its 8-bit embeddings.
    bits = 8.5 if defaults.quantisation == "Q8_0" else 5
    size = int(sum(hub.size(repo, name) for name in weights) * bits / 16)

    def convert(target: Path) -> None:
        paths = hub.download(repo, weights, output=(target, size))
        with hub.conversion_progress(repo, size) as on_progress:
            write_gguf(description, paths, target, defaults.quantisation, on_progress)

    shape = shape_of(metadata, size, repo)
    return ModelSource(repo, shape, lambda: _write_once(converted_path(repo), convert), repo)


def _write_once(target: Path, write: Callable[[Path], None]) -> Path:
    """A second process waits for the first. The file gets its name only when it is complete."""
    partial = target.with_suffix(".partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                try:
                    partial.unlink(missing_ok=True)  # A killed conversion leaves one behind.
                    write(partial)
                    partial.replace(target)
                finally:
                    partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror}. Make room, or set REREAD_HOME."
        ) from error
    except InputError:
        raise
    except (ValueError, KeyError) as error:
        raise InputError(
            f"The weights for {target.name} are damaged ({error!r}). Delete them from the hub's cache."
        ) from error
    return target
