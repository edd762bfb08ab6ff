"""The models and the method that a user chose, checked, and opened when the work starts."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from reread.errors import InputError
from reread.method.settings import Method, MethodSettings
from reread.models.connect import ModelChoice, open_model, preview_model
from reread.models.options import EngineRequirements, ModelOptions, ModelSettings, Notify
from reread.models.profile import Profile
from reread.models.protocol import Model
from reread.support.checks import check_amount

# The trace model's own settings. No other setting reaches it: a key must not go to the wrong provider.
_TRACE_SETTINGS = {
    "trace_base_url": "base_url",
    "trace_api_key": "api_key",
    "trace_effort": "effort",
    "trace_window": "window",
    "trace_price": "price",
}


class Settings(ModelSettings, MethodSettings, total=False):
    """Every keyword argument that `ask`, `complete`, `evaluate` and the proxy share."""

    model: ModelChoice
    trace_model: ModelChoice
    trace_base_url: str | list[str] | None
    trace_api_key: str | None
    trace_effort: str | None
    trace_window: int | None
    trace_price: list[float] | tuple[float, ...] | None
    max_cost: float | None


@dataclass(frozen=True)
class Choices:
    model: ModelChoice
    options: ModelOptions
    method: Method
    trace_model: ModelChoice
    trace_options: ModelOptions
    max_cost: float | None

    @classmethod
    def of(cls, settings: Mapping[str, Any], *, in_eval: bool = False) -> "Choices":
        if unknown := sorted(set(settings) - set(Settings.__annotations__)):
            raise InputError(f"There is no setting named {unknown[0]!r}.")
        check_amount("max_cost", settings.get("max_cost"))
        tracing = {own: settings[name] for name, own in _TRACE_SETTINGS.items() if settings.get(name)}
        if tracing and not settings.get("trace_model"):
            raise InputError(f"trace_{next(iter(tracing))} needs a trace model. Name one with --trace-model.")
        method = Method.of(settings, in_eval=in_eval)
        if (
            settings.get("trace_model")
            and not in_eval
            and not (method.plan.layout and method.plan.uses_first_passes)
        ):
            raise InputError(
                f"The strategy {method.strategy} has no use for a trace model. Drop one of the two."
            )
        return cls(
            model=settings.get("model"),
            options=ModelOptions.of({name: settings.get(name) for name in ModelSettings.__annotations__}),
            method=method,
            trace_model=settings.get("trace_model") or None,
            trace_options=ModelOptions.of(tracing),
            max_cost=settings.get("max_cost"),
        )

    def preview(self, needs: EngineRequirements) -> tuple[Profile, Profile | None]:
        """The answering model's profile and the trace model's, with no key, download or engine."""
        tracer = (
            None if self.trace_model is None else preview_model(self.trace_model, self.trace_options, needs)
        )
        return preview_model(self.model, self.options, needs), tracer

    @asynccontextmanager
    async def open(
        self, needs: EngineRequirements, notify: Notify
    ) -> AsyncIterator[tuple[Model, Model | None]]:
        """The bare answering model, and the bare trace model if there is one."""
        async with AsyncExitStack() as stack:
            answerer = await stack.enter_async_context(open_model(self.model, self.options, needs, notify))
            tracer = None
            if self.trace_model is not None:
                tracer = await stack.enter_async_context(
                    open_model(self.trace_model, self.trace_options, needs, notify)
                )
                notify(
                    f"The document goes to both models: {tracer.profile.name} writes the traces, "
                    f"and {answerer.profile.name} rereads."
                )
            yield answerer, tracer
