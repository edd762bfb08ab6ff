"""What the Messages and Responses APIs share when their requests become Chat Completions requests."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from reread.errors import InputError
from reread.models.fields import THINKING_FIELDS, request_fields
from reread.models.profile import Profile
from reread.models.protocol import Message, Request
from reread.server.apis.base import Json

GAP = "\n\n"
NOT_FORWARDED = ("model", "stream", "reread")


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Report a part of the request that has the wrong shape as the client's mistake."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{where} lacks {error}.") from None
    except (AttributeError, TypeError):
        raise InputError(f"{where} holds a value of the wrong type.") from None


def untranslatable(what: str, profile: Profile) -> InputError:
    return InputError(f"{what} cannot be translated for {profile.name}, which has another API. Leave it out.")


def only(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if source.get(key) is not None}


def without(source: Json, *keys: str) -> Json:
    return {key: value for key, value in source.items() if key not in keys and value is not None}


def simplest(parts: list[Json]) -> str | list[Json]:
    """Return plain text where there is nothing else, since some providers take no list of parts."""
    if all(part["type"] == "text" and len(part) == 2 for part in parts):
        return GAP.join(part["text"] for part in parts)
    return parts


def user_message(parts: list[Json]) -> Message:
    """Several parts stay apart, because their boundaries help to find the question."""
    return {"role": "user", "content": simplest(parts) if len(parts) < 2 else parts}


def instruction(text: str, *, leading: bool) -> Message:
    """Many chat templates refuse a system message after the first, so a later one becomes a reminder."""
    if leading:
        return {"role": "system", "content": text}
    return {"role": "user", "content": f"<system-reminder>\n{text}\n</system-reminder>"}


def add_instruction(messages: list[Message], text: str) -> None:
    """Add a system or developer message for a provider that has another API."""
    if len(messages) == 1 and messages[0]["role"] == "system":
        messages[0]["content"] += GAP + text
    elif text:
        messages.append(instruction(text, leading=not messages))


def assistant_message(text: str, calls: list[Json], **more: Any) -> Message:
    keys = {"tool_calls": calls, **more}
    return {"role": "assistant", "content": text, **{key: value for key, value in keys.items() if value}}


def tool_call(identifier: str, name: str, arguments: str) -> Json:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def hosted_tool_warnings(hosted: Sequence[str], others: Sequence[Json], profile: Profile) -> list[str]:
    """Agents offer a hosted tool, such as web search, with every request, and can work without it.

    A request that offers nothing else depends on that tool, so it is refused.
    """
    if hosted and not others:
        raise untranslatable(f"The tool {hosted[0]!r}", profile)
    return [f"The tool {name!r} was left out, since {profile.name} has another API." for name in hosted]


def thinking_fields(profile: Profile, effort: str, budget: int | None = None) -> Json:
    """Return the provider's switches for a client's effort or budget. `none` turns thinking off."""
    if effort in ("none", "minimal"):
        return dict(profile.thinking.minimal)
    wanted = replace(profile, effort=effort) if profile.effort else profile
    names = THINKING_FIELDS | {path.partition(".")[0] for path in profile.thinking.budget_fields}
    return only(request_fields(wanted, Request([], max_thinking=budget)), *sorted(names))


def limit_field(profile: Profile, limit: int | None) -> Json:
    """A client chooses its output limit for the model that it knows, which may write more than this one."""
    return {"max_tokens": min(limit, profile.max_output or limit)} if limit else {}
