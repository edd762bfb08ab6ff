"""The tool loop."""

from reread.agent.agent import Agent
from reread.agent.episode import AgentResult
from reread.agent.events import AgentEvent

__all__ = ["Agent", "AgentEvent", "AgentResult"]
