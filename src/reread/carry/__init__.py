"""The carry-forward rule, and the memory of reasoning that clients strip."""

from reread.carry.boundary import BoundaryTest, episode_start
from reread.carry.history import plain_messages
from reread.carry.reasoning import OPAQUE_KEYS, TEXT_KEYS, reasoning_text, without_reasoning
from reread.carry.results import with_every_result
from reread.carry.rule import (
    Policy,
    carry_fields,
    carry_forward,
    carry_request,
    check_policy,
    kept_from,
    resolve_policy,
)

__all__ = [
    "OPAQUE_KEYS",
    "TEXT_KEYS",
    "BoundaryTest",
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
