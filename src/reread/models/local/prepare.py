"""Choose the model, check that the job fits, and only then fetch it."""

from dataclasses import replace

from reread.errors import InputError
from reread.models.local import machine
from reread.models.local.engine import Launch
from reread.models.local.hub import Unavailable
from reread.models.local.sizing import Plan, plan
from reread.models.local.sources import DEFAULT, FALLBACK, Source, file_shape, locate
from reread.models.options import EngineRequirements, Notify
from reread.models.profile import Profile
from reread.support.blocking import in_thread


def preview(base: Profile, needs: EngineRequirements) -> Profile:
    return _plan(base, locate(base.model or DEFAULT), needs).profile


async def prepare(base: Profile, needs: EngineRequirements, notify: Notify) -> tuple[Profile, Launch]:
    try:
        return await in_thread(lambda: _fetch(base, base.model or DEFAULT, needs))
    except Unavailable as error:
        if base.model:
            raise
        if not needs.may_fall_back:
            raise InputError(f"{error} To try only the machinery, use --model local:{FALLBACK}.") from error
        notify(
            f"{DEFAULT} could not be downloaded: {error.reason}. Using {FALLBACK} instead. It is tiny and "
            f"does not reason, so it only shows the machinery: do not trust its answers."
        )
    return await in_thread(lambda: _fetch(base, FALLBACK, needs))


def _fetch(base: Profile, spec: str, needs: EngineRequirements) -> tuple[Profile, Launch]:
    source = locate(spec)
    _plan(base, source, needs)
    path = source.fetch()
    # Again, by the file itself and by the memory that is free after a long download.
    sized = _plan(base, replace(source, shape=file_shape(path)), needs)
    profile = sized.profile
    assert profile.window and profile.slots
    return profile, Launch(
        path=str(path),
        name=profile.model,
        window=profile.window,
        slots=profile.slots,
        cache_tokens=sized.cache_tokens,
        threads=machine.cores(),
    )


def _plan(base: Profile, source: Source, needs: EngineRequirements) -> Plan:
    fields = {**source.sampling, **base.fields}
    named = replace(
        base, model=source.name, fields=fields, trace_chars=base.trace_chars or source.trace_chars
    )
    return plan(named, source.shape, needs, machine.free_memory(), source.reply_tokens)
