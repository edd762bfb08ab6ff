"""Check that a job fits the model, and only then fetch it."""

from dataclasses import dataclass, replace
from pathlib import Path

from reread.models.local import machine
from reread.models.local.defaults import DEFAULT, defaults_for
from reread.models.local.engine import EngineConfig
from reread.models.local.sizing import Sizing, fit
from reread.models.local.sources import ModelSource, file_shape, locate
from reread.models.local.speed import SpeedRecord
from reread.models.options import EngineRequirements
from reread.models.profile import Profile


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


def prepare(base: Profile, requirements: EngineRequirements) -> PreparedModel:
    """Fetch the model, once the job is known to fit. No other model ever stands in for it."""
    source = locate(base.model or DEFAULT)
    _fit(base, source, requirements, machine.free_memory())
    path = source.fetch()
    # The engine is sized by the file itself, and by the memory that is free after a long download.
    return PreparedModel(base, replace(source, shape=file_shape(path)), path, machine.free_memory())


def _fit(base: Profile, source: ModelSource, requirements: EngineRequirements, memory: int) -> Sizing:
    defaults = defaults_for(source.repo, source.shape)
    named = replace(base, model=source.name, speed=SpeedRecord(source.name, source.shape).speed())
    return fit(named, source.shape, requirements, memory, defaults)
