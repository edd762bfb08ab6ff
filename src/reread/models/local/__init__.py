"""`local:` models: llama.cpp's own server, started for one job and reached like any other provider."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from reread.models.options import EngineRequirements, Notify
from reread.models.profile import Profile
from reread.support.extras import require_extra


def preview_local(base: Profile, needs: EngineRequirements) -> Profile:
    """The profile as far as it can be known with no weights and no engine. Refuses a job that cannot fit."""
    require_extra("local", "A local model")
    from reread.models.local.prepare import preview

    return preview(base, needs)


@asynccontextmanager
async def run_local(
    base: Profile, needs: EngineRequirements, notify: Notify
) -> AsyncIterator[tuple[Profile, str]]:
    """Fetch the model and serve it until the block ends. Yields its profile and the engine's key."""
    require_extra("local", "A local model")
    from reread.models.local.engine import serve
    from reread.models.local.prepare import prepare

    profile, launch = await prepare(base, needs, notify)
    async with serve(launch) as (address, key):
        yield replace(profile, base_url=f"{address}/v1"), key
