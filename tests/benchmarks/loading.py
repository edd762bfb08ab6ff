import json

from reread.benchmarks.base import Selection, find_benchmark
from reread.prompts import load_prompts

PROMPTS = load_prompts()


def load(name, data=None, *, prompts=PROMPTS, warnings=None, **choices):
    warn = (warnings if warnings is not None else []).append
    return list(find_benchmark(name).load(Selection(data, **choices), prompts, warn))


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
