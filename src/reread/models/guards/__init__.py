"""Wrap a bare model in everything that protects the user's money."""

from reread.models.guards.budget import Budget, Metered
from reread.models.guards.cache_warmup import Warming
from reread.models.guards.fan_out import FanOut
from reread.models.guards.journal import Journal, Journaled
from reread.models.guards.limiter import Limited, Limiter
from reread.models.guards.output_limit import Fitted
from reread.models.guards.retries import Retrying
from reread.models.guards.tally import Tallied
from reread.models.protocol import Model


def guarded(
    model: Model,
    *,
    budget: Budget | None = None,
    journal: Journal | None = None,
    limiter: Limiter | None = None,
) -> Model:
    """The order matters. A replayed call never leads for the cache; every attempt is metered; and a
    call that waits for its leader or its retry holds neither money nor a place."""
    model = Metered(Fitted(Tallied(model)), budget or Budget())
    if limiter is not None:
        model = Limited(model, limiter)
    model = Retrying(Warming(model))
    if journal is not None:
        model = Journaled(model, journal)
    return FanOut(model)
