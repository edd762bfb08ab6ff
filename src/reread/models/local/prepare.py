"""Choose the model, check that the job fits, and only then fetch it."""

from dataclasses import dataclass, replace
from pathlib import Path

from reread.errors import InputError
from reread.models.local import hub, machine
from reread.models.local.defaults import DEFAULT, FALLBACK, defaults_for
from reread.models.local.engine import EngineConfig
from reread.models.local.sizing import Sizing, fit
from reread.models.local.sources import ModelSource, file_shape, locate
from reread.models.local.speed import SpeedRecord
from reread.models.options import EngineRequirements, Notify
from reread.models.profile import Profile
from reread.support.concurrency import in_thread


@dataclass(frozen=True)
class PreparedModel:
    """A model whose file is on disk. `memory` is what was free before its engine started."""

    base: Profile
    source: ModelSource
    path: Path
    memory: int

    def sized_for(self, requirements: EngineRequirements) -> tuple[Profile, EngineConfig]:
        sizing = _fit(self.base, self.source, requirements, self.memory)
        profile = sizing.profile
        assert profile.window and profile.slots
        return profile, EngineConfig(
            path=str(self.path),
            name=profile.model,
            window=profile.window,
            slots=profile.slots,
            cache_tokens=sizing.cache_tokens,
            threads=machine.cores(),
            template=str(defaults_for(self.source.repo, self.source.shape).template or ""),
            budget_message=profile.thinking.with_budget.get("reasoning_budget_message", ""),
        )


def preview_local(base: Profile, requirements: EngineRequirements) -> Profile:
    """Return the profile without downloading weights or starting an engine. Refuse a job that cannot fit."""
    return _fit(base, locate(base.model or DEFAULT), requirements, machine.free_memory()).profile


async def prepare(base: Profile, requirements: EngineRequirements, notify: Notify) -> PreparedModel:
    """Only the default model has a substitute. A model that the user named is never swapped."""
    try:
        return await in_thread(lambda: _fetch(base, base.model or DEFAULT, requirements))
    except hub.Unavailable as error:
        if base.model:
            raise
        if not requirements.may_fall_back:
            raise InputError(
                f'{error} To try reread on a tiny model, use `model="local:{FALLBACK}"`.'
            ) from error
        notify(
            f"{DEFAULT} could not be downloaded: {error.reason}. Using {FALLBACK} instead. "
            "It is tiny and does not reason, so it only shows the machinery: do not trust its answers."
        )
    return await in_thread(lambda: _fetch(base, FALLBACK, requirements))


def _fetch(base: Profile, name: str, requirements: EngineRequirements) -> PreparedModel:
    source = locate(name)
    _fit(base, source, requirements, machine.free_memory())
    path = source.fetch()
    # The engine is sized by the file itself, and by the memory that is free after a long download.
    return PreparedModel(base, replace(source, shape=file_shape(path)), path, machine.free_memory())


def _fit(base: Profile, source: ModelSource, requirements: EngineRequirements, memory: int) -> Sizing:
    defaults = defaults_for(source.repo, source.shape)
    named = replace(base, model=source.name, speed=SpeedRecord(source.name, source.shape).speed())
    return fit(named, source.shape, requirements, memory, defaults)
