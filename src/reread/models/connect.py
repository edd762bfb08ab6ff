"""Open a model by name, for as long as a job needs it."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from reread.errors import InputError
from reread.models.catalog import LOCAL, check_url, resolve_profile, with_options
from reread.models.options import EngineRequirements, ModelOptions, Notify
from reread.models.profile import Profile
from reread.models.protocol import Model, WithProfile
from reread.models.replicas import Replicas
from reread.support.extras import require_extra

ModelChoice = str | Model | None
"""`provider:name`, a model of the caller's own, or None for the default."""


def preview_model(
    choice: ModelChoice, options: ModelOptions | None = None, requirements: EngineRequirements | None = None
) -> Profile:
    """Return the profile that `open_model` would give. This needs no key, download or engine."""
    if not isinstance(choice, str | None):
        return _custom_model(choice, options).profile
    profile = resolve_profile(choice, options)
    if not _starts_engine(profile):
        return profile
    from reread.models.local.prepare import preview_local

    return preview_local(profile, requirements or EngineRequirements())


@asynccontextmanager
async def open_model(
    choice: ModelChoice,
    options: ModelOptions | None = None,
    requirements: EngineRequirements | None = None,
    notify: Notify = lambda warning: None,
) -> AsyncIterator[Model]:
    """Open a model that makes one attempt at each request. `guarded` adds retries, the cap and the rest."""
    if not isinstance(choice, str | None):
        yield _custom_model(choice, options)
        return
    from reread.models.http import HttpModel
    from reread.models.llamacpp import LlamaCpp
    from reread.models.ollama import OllamaModel

    options = options or ModelOptions()
    profile = resolve_profile(choice, options)
    if _starts_engine(profile):
        from reread.models.local.model import open_local

        async with open_local(profile, requirements or EngineRequirements(), notify) as local:
            yield local
        return
    key = find_key(profile, options)
    async with AsyncExitStack() as stack:
        replicas: list[Model] = []
        for url in dict.fromkeys(options.base_urls or [profile.base_url]):
            client = OllamaModel if profile.server == "ollama" else HttpModel
            server = client(replace(profile, base_url=url), key)
            stack.push_async_callback(server.aclose)
            await server.learn()
            replicas.append(await LlamaCpp.connect(server) if profile.server == "llamacpp" else server)
        yield replicas[0] if len(replicas) == 1 else Replicas(replicas)


def given_key(profile: Profile, options: ModelOptions) -> str:
    return (options.api_key or os.environ.get(profile.key_env, "")).strip()


def find_key(profile: Profile, options: ModelOptions) -> str | None:
    """Return the key to send, after checking that the model has an address and any key that it needs."""
    if not profile.base_url:
        raise InputError(f"{profile.name} has no address of its own. Give one with `base_url`.")
    check_url(profile.base_url)
    key = given_key(profile, options)
    if not key and profile.key_required:
        raise InputError(f"{profile.name} needs a key. Set {profile.key_env} in the environment.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"The key for {profile.name} holds a character that no key has. Check {profile.key_env}."
        )
    return key or None


def _starts_engine(profile: Profile) -> bool:
    """Say whether the model runs on our own engine, after checking that it can."""
    if profile.provider != LOCAL:
        return False
    if profile.base_url:
        raise InputError("`base_url` needs a `model` that names the server's model, as in compatible:NAME.")
    require_extra("local", "A local model")
    return True


def _custom_model(model: Model, options: ModelOptions | None) -> Model:
    if not callable(getattr(model, "stream", None)):
        raise InputError("`model` must be a name such as 'zai:glm-5.2', or an object with a `stream` method.")
    profile = getattr(model, "profile", None) or Profile(model=type(model).__name__)
    return WithProfile(model, with_options(profile, options or ModelOptions()))
