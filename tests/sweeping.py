"""A log with two linked facts, and a scripted model that knows only what its prompt shows."""

import json
import re

EARLY = "10:00:10 INFO worker w-417 is owned by Mirela"
LATE = "10:49:50 ERROR the export crashed on worker w-417"
QUESTION = "Who owns the worker on which the export crashed?"


def log(lines):
    text = [
        f"10:{n // 60 % 60:02}:{n % 60:02} INFO worker x-{n} is owned by team {n % 7}" for n in range(lines)
    ]
    text[10], text[-10] = EARLY, LATE
    return "\n".join(text) + "\n"


def is_segment(request):
    return '"passages": [numbers]' in request.text


def segment_of(request):
    return request.text.partition("One part of a long text:")[2]


def numbers_of(words, text):
    return [int(number) for number in re.findall(rf"\[#(\d+)\][^\n]*{words}", text)]


def reader(request, sample):
    """The early line looks like every other, until the state names the worker."""
    text, segment = request.text, segment_of(request)
    if is_segment(request):
        wanted = "w-417" if "w-417" in text.removesuffix(segment) else "crashed on"
        return json.dumps({"passages": numbers_of(wanted, segment), "note": ""})
    if "searched again" in text:
        return "The export crashed on w-417. Its owner is still to find."
    if EARLY in text and LATE in text:
        return f"Mirela [#{numbers_of('Mirela', text)[0]}][#{numbers_of('crashed on', text)[0]}]."
    return "The text does not say."
