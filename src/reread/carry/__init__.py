"""The carry-forward rule, and the memory of reasoning that clients strip."""

from reread.carry.history import plain_messages
from reread.carry.reasoning import TEXT_KEYS, reasoning_text, without_reasoning
from reread.carry.rule import (
    Policy,
    carry_fields,
    carry_forward,
    carry_request,
    check_policy,
    episode_start,
    kept_from,
    resolve_policy,
)
from reread.carry.tool_results import with_every_result

__all__ = [
    "TEXT_KEYS",
    "Policy",
    "carry_fields",
    "carry_forward",
    "carry_request",
    "check_policy",
    "episode_start",
    "kept_from",
    "plain_messages",
    "reasoning_text",
    "resolve_policy",
    "with_every_result",
    "without_reasoning",
]
