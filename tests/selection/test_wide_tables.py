"""A table with several measures for each year: what a small model is shown, and how its answer is checked."""

import pytest

import reread
from reread.models.profile import Profile
from reread.selection.wide_tables import narrowed

WIDE = """\
| (Millions) | Assets 2031 | Assets 2030 | Change | Capital spending 2031 | Capital spending 2030 | Change |
| North | 9,855 | 9,895 | (40) | 454 | 381 | 73 |
| Total | 36,500 | 37,987 | (1,487) | 1,577 | 1,373 | 204 |
"""


class Replying:
    def __init__(self, text, slow=True):
        self.profile, self.text, self.prompts = Profile(window=65_536, slow=slow), text, []

    async def stream(self, request):
        self.prompts.append(request.messages[-1]["content"])
        yield reread.Reply(self.text, sample=request.samples[0])


def ask(model):
    return reread.ask("What was capital spending in 2031?", context=WIDE, strategy="search", model=model)


def test_a_small_model_sees_each_measure_as_a_table_and_the_source_is_the_whole_row():
    result = ask(model := Replying("It was 1,577 million [#3]."))
    assert "[#3] | Total | 36,500 | 37,987 | (1,487) |\n\n[#1] | (Millions) | Capital" in model.prompts[0]
    assert "[#3] | Total | 1,577 | 1,373 | 204 |" in model.prompts[0]
    assert result.citations[0].quote == WIDE.splitlines()[-1]
    ask(model := Replying("It was 1,577 million [#3].", slow=False))
    assert WIDE.splitlines()[-1] in model.prompts[0]


@pytest.mark.parametrize(
    "text",
    [
        "| Item | 2031 | 2030 | 2029 | 2028 | 2027 | 2026 |\n| Sales | 1 | 2 | 3 | 4 | 5 | 6 |\n",
        "| Item | Sales 2031 | Sales 2030 | Cost 2031 | Cost 2030 |\n| Tea | 1 | 2 | 3 | 4 |\n",
        WIDE + "| A short row | 1 |\n",
    ],
)
def test_other_tables_stay_as_they_are(text):
    assert narrowed(text) == text


@pytest.mark.parametrize(
    ("answer", "status", "detail"),
    [
        ("Total capital spending in 2031 was 1,577 million", "found", ""),
        ("Total assets in 2031 were 36,500 million, before any capital spending", "found", ""),
        ("The total in 2031 was 36,500 million", "found", ""),
        (
            "Total capital spending in 2031 was 36,500 million",
            "wrong",
            "the source has it under Assets 2031, and 1,577 million under Capital spending 2031",
        ),
        (
            "Total capital spending in 2031 was 1,373 million",
            "wrong",
            "the source has it under 2030, and 1,577 million under 2031",
        ),
    ],
)
def test_a_figure_from_under_another_heading_is_wrong(answer, status, detail):
    (check,) = (each for each in ask(Replying(f"{answer} [#3].")).checks if "million" in each.text)
    assert (check.status, check.detail) == (status, detail)
