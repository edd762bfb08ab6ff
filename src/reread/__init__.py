"""Make reasoning models accurate on long inputs. The names listed here are the only public ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reread.agent import Agent as Agent
    from reread.agent import AgentEvent as AgentEvent
    from reread.agent import AgentResult as AgentResult
    from reread.api import ask as ask
    from reread.api import ask_async as ask_async
    from reread.api import complete as complete
    from reread.api import complete_async as complete_async
    from reread.api import estimate as estimate
    from reread.api import track as track
    from reread.api import track_async as track_async
    from reread.carry import carry_fields as carry_fields
    from reread.carry import carry_forward as carry_forward
    from reread.errors import CostCapError as CostCapError
    from reread.errors import InputError as InputError
    from reread.errors import ModelError as ModelError
    from reread.errors import RereadError as RereadError
    from reread.errors import StepLimitError as StepLimitError
    from reread.evaluation.evaluate import evaluate as evaluate
    from reread.ledger.ledger import Ledger as Ledger
    from reread.ledger.records import MismatchError as MismatchError
    from reread.ledger.tracking.result import IncompleteError as IncompleteError
    from reread.ledger.tracking.result import TrackResult as TrackResult
    from reread.models.protocol import Model as Model
    from reread.models.protocol import Reasoning as Reasoning
    from reread.models.protocol import Reply as Reply
    from reread.models.protocol import Request as Request
    from reread.models.protocol import Text as Text
    from reread.models.usage import Usage as Usage
    from reread.result import Result as Result
    from reread.run import Event as Event
    from reread.server.app import Proxy as Proxy
    from reread.session import Session as Session

__version__ = "0.1.0"

_HOMES = {
    "ask": "api",
    "ask_async": "api",
    "complete": "api",
    "complete_async": "api",
    "estimate": "api",
    "track": "api",
    "track_async": "api",
    "TrackResult": "ledger.tracking.result",
    "IncompleteError": "ledger.tracking.result",
    "Session": "session",
    "Event": "run",
    "Result": "result",
    "evaluate": "evaluation.evaluate",
    "Model": "models.protocol",
    "Request": "models.protocol",
    "Reply": "models.protocol",
    "Reasoning": "models.protocol",
    "Text": "models.protocol",
    "Usage": "models.usage",
    "CostCapError": "errors",
    "InputError": "errors",
    "Ledger": "ledger.ledger",
    "MismatchError": "ledger.records",
    "ModelError": "errors",
    "RereadError": "errors",
    "StepLimitError": "errors",
    "Agent": "agent",
    "AgentEvent": "agent",
    "AgentResult": "agent",
    "Proxy": "server.app",
    "carry_fields": "carry",
    "carry_forward": "carry",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reread' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"reread.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
