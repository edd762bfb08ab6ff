"""Run a search up to its last read, and measure the labelled evidence that the model would be shown."""

import argparse
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from reread.benchmarks.evidence import measure_evidence
from reread.benchmarks.qa import Qa
from reread.citations.sources import with_passages
from reread.method.passes import PassRunner, SolveOptions
from reread.models.guards.budget import Budget
from reread.models.guards.journal import decode_reply, encode_reply
from reread.models.options import EngineRequirements
from reread.models.protocol import Reply
from reread.selection.search import Search
from reread.session import Session
from reread.support.files import replacing


class Replies:
    """A journal with a file for each reply."""

    def __init__(self, folder):
        self.path = lambda key: folder / key.replace(":", "-")

    def get(self, key):
        return decode_reply(self.path(key).read_bytes()) if self.path(key).exists() else None

    def put(self, key, outcome, request):
        if isinstance(outcome, Reply):
            with replacing(self.path(key)) as partial:
                partial.write_bytes(encode_reply(outcome))


def parser_of(name, description):
    parser = argparse.ArgumentParser(prog=f"python -m perf.{name}", description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--base-url", metavar="URL")
    parser.add_argument("--replies", type=Path, metavar="DIR")
    return parser


@asynccontextmanager
async def searching(given):
    """Yield the options of a search on the model that the command names."""
    async with Session(given.model, base_url=given.base_url, strategy="search") as session:
        opened = await session.lend(EngineRequirements(), print)
        model = opened.guarded(Budget(), given.replies and Replies(given.replies))
        yield SolveOptions(model, session.settings)


def with_settings(options, **values):
    return replace(options, settings=replace(options.settings, **values))


def labelled(selection, prompts):
    """Yield each row that has evidence, with its problem. Those about one document share its index."""
    split = {}
    for example in Qa().load(selection, prompts, print):
        if example.evidence:
            cited = with_passages(example.problem, prompts, example.documents)
            yield example, replace(cited, passages=split.setdefault(cited.context, cited.passages))


async def evidence_read(example, problem, options):
    profile = options.answerer.profile
    selection = await Search(problem, options.settings, profile, profile).select(PassRunner(problem, options))
    return measure_evidence(example.evidence, problem.passages, selection.problem.shown, [])
