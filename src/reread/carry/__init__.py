"""The carry-forward rule, and the memory of reasoning that clients strip."""

from reread.carry.history import plain_messages as plain_messages
from reread.carry.history import with_every_result as with_every_result
from reread.carry.reasoning import TEXT_KEYS as TEXT_KEYS
from reread.carry.reasoning import reasoning_text as reasoning_text
from reread.carry.reasoning import without_reasoning as without_reasoning
from reread.carry.rule import Policy as Policy
from reread.carry.rule import carry_fields as carry_fields
from reread.carry.rule import carry_forward as carry_forward
from reread.carry.rule import carry_request as carry_request
from reread.carry.rule import check_policy as check_policy
from reread.carry.rule import episode_start as episode_start
from reread.carry.rule import kept_from as kept_from
from reread.carry.rule import resolve_policy as resolve_policy
