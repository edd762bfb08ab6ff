"""`local:` models run on llama.cpp's server, which reread starts and then calls like any other provider."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

from reread.models.options import EngineRequirements, Notify
from reread.models.profile import Profile
from reread.support.extras import require_extra

if TYPE_CHECKING:
    from reread.models.local.model import LocalModel


def preview_local(base: Profile, requirements: EngineRequirements) -> Profile:
    """Return the profile without downloading weights or starting an engine. Refuse a job that cannot fit."""
    require_extra("local", "A local model")
    from reread.models.local.prepare import preview

    return preview(base, requirements)


@asynccontextmanager
async def open_local(
    base: Profile, requirements: EngineRequirements, notify: Notify
) -> AsyncIterator["LocalModel"]:
    """Fetch the model, and keep its engine running until the block ends."""
    require_extra("local", "A local model")
    from reread.models.local.installed import choose_server
    from reread.models.local.model import SharedEngine
    from reread.models.local.prepare import prepare

    prepared = await prepare(base, requirements, notify)
    _, config = prepared.sized_for(requirements)
    async with aclosing(SharedEngine(prepared, await choose_server(config, notify))) as engine:
        yield await engine.model_for(requirements)
