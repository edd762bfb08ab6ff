"""Count what calls cost, and hold them under a cap that calls in flight cannot overshoot."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace

from reread.errors import CostCapError, InputError
from reread.models.cache_marks import wants_hour_long_cache
from reread.models.guards.output_limit import LEAST_OUTPUT, output_room
from reread.models.profile import Profile
from reread.models.protocol import Event, Failed, Model, Notice, Reply, Request, Wrapper, output_chars
from reread.models.tokens import MARGIN, most_file_tokens, most_prompt_tokens, unreported_input
from reread.models.usage import Usage
from reread.support.options import check_amount

_UNKNOWN_OUTPUT = 32_768  # the limit sent under a cap when the model's own is not known


def worst_cost(profile: Profile, input_tokens: int, output_tokens: int, hour_long: bool = False) -> float:
    """Return what a call costs if all of its prompt misses the cache and is written to it."""
    writes = (0, input_tokens)
    usages = (Usage(0, input_tokens, output_tokens, n, cache_write_1h=n if hour_long else 0) for n in writes)
    return max(profile.cost(usage) or 0.0 for usage in usages)


def output_ceiling(profile: Profile, max_output: int | None = None) -> int:
    """Return the most tokens that one reply may hold, before any cap lowers it."""
    return (
        max_output or profile.output_limit or profile.default_output or profile.max_output or _UNKNOWN_OUTPUT
    )


class Budget:
    """One job's spending. A call reserves its worst case first, and waits while others hold the rest.

    A call that cannot afford its whole output limit runs with a lower one. With `whole_replies`, that must
    be twice the model's longest reply so far, and a reply that reaches it stops the job and is dropped.
    `on_spend` is called for every attempt, even a failed one. `name` is the setting that gave `limit`.
    """

    def __init__(
        self,
        limit: float | None = None,
        *,
        whole_replies: bool = False,
        on_spend: Callable[[Profile, Usage], None] | None = None,
        name: str = "max_cost",
        spent_usd: float = 0.0,  # what an earlier process spent under this cap
    ) -> None:
        check_amount(name, limit)
        self.whole_replies = whole_replies
        self.usage = Usage()
        self.cost_usd: float | None = spent_usd
        self._limit = limit
        self._name = name
        self.on_spend = on_spend
        self._charged = spent_usd  # as `cost_usd`, but taking the worst case where usage was not reported
        self._holds: list[float] = []
        self._released = asyncio.Event()
        self._chain = [self]  # this budget, and the total that it is part of
        self._reserved_usd: dict[Budget, float] = {}  # what each job within this total needs for its answer

    @contextmanager
    def within(self, total: "Budget") -> Iterator[None]:
        """Count this job against `total` as well, which other jobs on the same event loop share."""
        self._chain = [self, total]
        try:
            yield
        finally:
            self._chain = [self]
            total._reserved_usd.pop(self, None)

    @property
    def limit(self) -> float | None:
        return self._tightest()._limit

    @property
    def shared_caps(self) -> list[float]:
        """The caps that this job shares with others, such as `max_total_cost`."""
        return [each._limit for each in self._chain[1:] if each._limit is not None]

    @property
    def name(self) -> str:
        """The setting that leaves this job the least."""
        return self._tightest()._name

    @property
    def left(self) -> float:
        return self._tightest()._left_for(self)

    def require_price(self, profile: Profile) -> None:
        if self.limit is not None and profile.price is None:
            raise InputError(
                f"The price of {profile.name} is unknown, so a spending cap cannot be kept. "
                f"Give `price` (input and output, in US dollars a million tokens), or drop `{self.name}`."
            )

    async def reserve(self, wanted: float, least: float, reserved_usd: float = 0.0) -> float:
        """Hold `wanted`, or all that is left once nothing else is running, if that reaches `least`."""
        while (amount := await self._available(wanted, least, reserved_usd)) is None:
            pass
        for budget in self._chain:
            budget._holds.append(amount)
        for total in self._chain[1:]:
            total._reserved_usd[self] = reserved_usd
        return amount

    def release(self, held: float) -> None:
        for budget in self._chain:
            budget._holds.remove(held)
            budget._released.set()
            budget._released = asyncio.Event()

    def spend(self, profile: Profile, usage: Usage, at_most: float = 0.0) -> None:
        if usage == Usage():
            return
        cost = profile.cost(usage)
        for budget in self._chain:
            budget.usage += usage
            budget.cost_usd = None if cost is None or budget.cost_usd is None else budget.cost_usd + cost
            budget._charged += max(cost or 0.0, at_most)
            if budget.on_spend:
                budget.on_spend(profile, usage)

    async def _available(self, amount: float, least: float, reserved_usd: float) -> float | None:
        """Return how much of `amount` may be held now, or None after waiting for a call to end."""
        for budget in self._chain:
            free = budget._left_for(self) - sum(budget._holds) - reserved_usd + 1e-12
            if free < amount and budget._holds:
                await budget._released.wait()
                return None
            if free < least:
                raise CostCapError(
                    f"The spending cap of ${budget._limit:g} stopped the job: the next call may cost "
                    f"${least:.4f}, and ${max(free, 0):.4f} is left for it. Raise `{budget._name}` to go on."
                )
            amount = min(amount, free)
        return amount

    def _tightest(self) -> "Budget":
        return min(self._chain, key=lambda budget: budget._left_for(self))

    def _left_for(self, job: "Budget") -> float:
        if self._limit is None:
            return math.inf
        # The copy lets a thread plan a job while other jobs come and go.
        others = sum(kept for other, kept in self._reserved_usd.copy().items() if other is not job)
        return self._limit - self._charged - others


class Metered(Wrapper):
    """Fits each call's output limit to the budget, and records what it used."""

    def __init__(self, inner: Model, budget: Budget) -> None:
        super().__init__(inner)
        budget.require_price(inner.profile)
        self._budget = budget
        self._least_output = LEAST_OUTPUT

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        held, prompt, unended, chars = None, 0, len(request.samples), 0
        lowered = cut = False
        if self._budget.limit is not None:
            prompt = self._most_input(request)
            request, held, lowered = await self._reserve(request, prompt)
        try:
            if lowered and not self._budget.whole_replies:
                cap = self._budget.name
                yield Notice(f"The output limit was lowered to {request.max_output:,} tokens to fit `{cap}`.")
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    chars += output_chars(event)
                    if isinstance(event, Reply | Failed):
                        unended -= 1
                        self._spend(request, event.usage, held, prompt)
                    if isinstance(event, Reply) and self._budget.whole_replies:
                        self._least_output = max(self._least_output, 2 * event.usage.output)
                        if lowered and event.finish == "length":
                            cut = True
                            continue
                    yield event
            if cut:
                raise CostCapError(
                    f"The spending cap of ${self._budget.limit:g} stopped the job: a reply needed more than "
                    f"the {request.max_output:,} tokens that it could pay for. "
                    f"Raise `{self._budget.name}` to go on."
                )
        finally:
            if unended == len(request.samples):  # The call was abandoned, but the provider has its prompt.
                usage = unreported_input(request, self.profile) + Usage(output=chars // 3)
                self._spend(request, usage, held, prompt)
            if held is not None:
                self._budget.release(held)

    def _spend(self, request: Request, usage: Usage, held: float | None, prompt: int) -> None:
        at_most = 0.0
        if held is not None and usage.estimated:
            output, hour_long = math.ceil(usage.output * MARGIN), wants_hour_long_cache(self.profile, request)
            padded = worst_cost(self.profile, prompt if usage.input else 0, output, hour_long)
            # Neither what is billed after a hang-up nor the reasoning behind a summary can be seen.
            unseen = self.profile.bills_disconnect or self.profile.reasoning == "summary"
            at_most = held if unseen else min(held, padded)
        self._budget.spend(self.profile, usage, at_most)

    def _most_input(self, request: Request) -> int:
        tokens = most_prompt_tokens(request, self.profile)
        if request.input_tokens is not None:
            return tokens
        files = most_file_tokens([message.get("content") for message in request.messages])
        # A provider refuses a prompt beyond its window, at no cost.
        most = min(tokens + files, self.profile.window or math.inf)
        if math.isinf(files) and (
            math.isinf(most) or worst_cost(self.profile, int(most), 0) > self._budget.left
        ):
            raise CostCapError(
                f"A file in the request has no known size, so `{self._budget.name}` must cover the whole "
                f"window of {self.profile.name}. Send the file's data instead of its id or address, or raise "
                "the cap and give any unknown `window`."
            )
        return max(tokens, int(most))

    async def _reserve(self, request: Request, prompt: int) -> tuple[Request, float, bool]:
        """Return the request to send, the money held for it, and whether its output limit was lowered."""
        count, ceiling = len(request.samples), output_ceiling(self.profile, request.max_output)
        output = int(min(ceiling, output_room(request, self.profile)))
        hour_long = wants_hour_long_cache(self.profile, request)
        reading, least, wanted = (
            worst_cost(self.profile, prompt, tokens * count, hour_long)
            for tokens in (0, min(output, self._least_output), output)
        )
        held = await self._budget.reserve(wanted, least, request.reserved_usd)
        if held < wanted:
            output = int(output * (held - reading) / (wanted - reading))
        elif self.profile.max_output and not (request.max_output or self.profile.default_output):
            return request, held, False  # the model's own limit bounds the cost, so none need be sent
        return replace(request, max_output=output), held, held < wanted
