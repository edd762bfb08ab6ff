"""Plan a check, run it, and save its recording."""

import json
import math
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from reread.check import findings
from reread.check.findings import Finding
from reread.check.probes import Prober
from reread.check.recording import Recorder
from reread.errors import CostCapError, InputError
from reread.models.catalog import LOCAL, model_table
from reread.models.connect import given_key, open_model, preview_model
from reread.models.guards import guarded
from reread.models.guards.budget import Budget, worst_cost
from reread.models.http import HttpModel
from reread.models.options import EngineRequirements
from reread.models.profile import Profile
from reread.models.profile_files import provider_tables
from reread.models.protocol import Failed, Prefix, Request, WithProfile
from reread.models.tokens import estimate_text, most_prompt_tokens, prompt_tokens
from reread.prompts import default_prompts, fill
from reread.settings import Settings
from reread.support.files import replacing

_DEFAULT_CENTS = 5
RECORDING_FILE, RECORDING_FORMAT, RECORDING_VERSION = "check.json", "reread check", 1
_OUTPUT_TOKENS, _USUAL_OUTPUT_TOKENS = 2048, 150
_SHORT_PROMPT_TOKENS = 500  # the tool and schema prompts, with what providers add to them
_ORDER = "key reply model window price reasoning usage cache samples tools schema"


def _cacheable_request(profile: Profile) -> Request:
    """Return an easy question on a text that is just long enough for the provider to cache."""
    prompts = default_prompts()
    line_tokens = estimate_text(fill(prompts["check_line"], number=1, coins=1))
    numbers = range(1, max(4, int(1.3 * profile.min_cached_tokens / line_tokens)))
    lines = [fill(prompts["check_line"], number=number, coins=7 * number % 100) for number in numbers]
    text = "\n".join([*lines, "", prompts["check_question"]])
    return Request([{"role": "user", "content": text}], prefix=Prefix("check"))


def _prompt_sizes(profile: Profile) -> list[int]:
    """Return the input tokens of each call that a check makes when all goes well."""
    long = [most_prompt_tokens(_cacheable_request(profile), profile)]
    short = [_SHORT_PROMPT_TOKENS] * (5 if profile.fan_out == "n" else 4)
    return long * (1 if profile.server == "ollama" else 2) + short


def _default_cap(profile: Profile) -> float | None:
    """Return five cents, or more where a model is so expensive that short replies would pass that."""
    usual = sum(worst_cost(profile, tokens, _USUAL_OUTPUT_TOKENS) for tokens in _prompt_sizes(profile))
    return max(_DEFAULT_CENTS, math.ceil(100 * usual)) / 100 if profile.price else None


class Check:
    """One check of one model. All that it gives out is free of keys."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._options = settings, settings.model_options
        if len(set(self._options.base_urls)) > 1:
            raise InputError("A check tests one server. Give one `base_url` at a time.")
        self._requirements = EngineRequirements(_OUTPUT_TOKENS, traces=2)
        self.profile = profile = preview_model(settings.model, self._options, self._requirements)
        cap = _default_cap(profile) if settings.max_cost is None else settings.max_cost
        self.budget = Budget(cap, whole_replies=True)
        self.budget.require_price(profile)
        self.stopped: CostCapError | None = None
        most = min(profile.output_limit or _OUTPUT_TOKENS, _OUTPUT_TOKENS)
        self._max_output = self._options.max_output or most
        self._findings: dict[str, Finding] = {}
        self._recorder = Recorder()
        self._key = given_key(profile, self._options)
        self._recorder.hide_secrets_in(profile.base_url, {**profile.fields, "key": self._key})

    @property
    def started(self) -> bool:
        return bool(self._findings)

    def plan(self) -> dict[str, Any]:
        """Return the usual calls and tokens, and the most that the check can cost."""
        profile, output, usual = self.profile, self._max_output, _prompt_sizes(self.profile)
        # Finding the cause of a cache miss takes two more calls, and a tool episode carries its replies.
        most = sum(worst_cost(profile, tokens + output, output) for tokens in (*usual, *usual[:2]))
        return {
            "model": profile.name,
            "calls": len(usual),
            "input_tokens": sum(usual),
            "max_output": output,
            "max_cost_usd": None if self.budget.limit is None else min(most, self.budget.limit),
        }

    async def run(self, progress: Callable[[str], None]) -> None:
        def say(text: str) -> None:
            progress(self._recorder.redacted(text))

        with self._recorder.listening():
            async with open_model(self._settings.model, self._options, self._requirements, say) as model:
                planned, self.profile = self.profile, model.profile
                listed = await self._listed_window()
                self._add(findings.window_finding(self.profile, planned, self._options, listed))
                self._add(findings.price_finding(self.profile, self._options))
                # A check reports a failing service after one retry.
                brief = WithProfile(model, replace(self.profile, attempts=min(self.profile.attempts, 2)))
                metered, request = guarded(brief, budget=self.budget), _cacheable_request(self.profile)
                try:
                    await self._probe(Prober(metered, request, self._max_output, say))
                except CostCapError as error:
                    self.stopped = error

    def report(self) -> dict[str, Any]:
        why = "The spending cap stopped the check." if self.stopped else "An earlier call failed."
        names = [name for name in _ORDER.split() if name != "samples" or self.profile.fan_out == "n"]
        lines = [self._findings.get(name) or Finding(name, "skip", why) for name in names]
        report = {
            "model": self.profile.name,
            "ok": "schema" in self._findings and all(each.status != "fail" for each in lines),
            "checks": [each.to_json(self.profile) for each in lines],
            "usage": self.budget.usage.to_dict(),
            "cost_usd": self.budget.cost_usd,
        }
        return dict(self._recorder.redacted(report))

    def save(self, folder: Path, given: dict[str, Any]) -> Path:
        """Write the report and the exchanges, with the settings and the profile that a replay needs."""
        table = model_table(provider_tables()[self.profile.provider], self.profile.model)
        recording = {
            "format": RECORDING_FORMAT,
            "version": RECORDING_VERSION,
            "reread": version("reread"),
            "base_path": urlsplit(self.profile.base_url).path,
            "settings": {name: value for name, value in given.items() if name != "base_url"},
            "profile": {key: value for key, value in table.items() if key not in ("base_url", "headers")},
            "report": self.report(),
            "exchanges": self._recorder.exchanges(),
        }
        with replacing(folder / RECORDING_FILE) as partial:
            partial.write_text(json.dumps(self._recorder.redacted(recording), indent=1) + "\n")
        return folder / RECORDING_FILE

    def _add(self, finding: Finding) -> None:
        self._findings[finding.name] = finding

    async def _probe(self, prober: Prober) -> None:
        profile, request = self.profile, prober.first_request
        prober.progress("Checking the reply.")
        (first,) = await prober.send(request)
        self._add(findings.key_finding(first, profile, bool(self._key)))
        if self._findings["key"].status != "fail":
            self._add(findings.reply_finding(first, profile))
        if isinstance(first, Failed):
            return
        self._add(findings.model_finding(first, profile))
        self._add(findings.usage_finding(first, prompt_tokens(request, profile), profile))
        samples = [prober.samples] if profile.fan_out == "n" else []
        for probe in (prober.cache, *samples, prober.tools, prober.schema):
            self._add(findings.reasoning_finding(prober.replies, profile))
            prober.progress(f"Checking the {probe.__name__}.")
            self._add(await probe())

    async def _listed_window(self) -> int | None:
        """Ask a gateway or a self-hosted server for its window, to compare it with the profile's."""
        if self.profile.key_required or self.profile.provider == LOCAL:
            return None
        async with aclosing(HttpModel(self.profile, self._key)) as server:
            return await server.listed_window()
