"""When the reranker is used, what it may change, and that it scores as the original does."""

import sys

import pytest

from reread.documents.passages import Passages
from reread.selection import reranker
from reread.selection.index import index_of
from tests.selection.test_index import FILLER, FOLDER, found, notes

DOCUMENT = notes(*FILLER, "Rent, rent, rent.", "Rent and rent.", "Rent it.", "The rent that is owed is 500.")


class Prefers:
    def __init__(self, word):
        self.word = word

    def scores(self, query, texts):
        return [float(text.count(self.word)) - 0.01 * text.count("Rent,") for text in texts]


@pytest.fixture(autouse=True)
def default_reranker(isolated_environment, monkeypatch):
    monkeypatch.delenv("REREAD_RERANKER")
    load = reranker._load
    load.cache_clear()
    yield
    load.cache_clear()


def search(query):
    passages, warnings = Passages([DOCUMENT]), []
    sections = index_of(passages, warnings.append).search(query, 9)
    return [passages.text(section).split("\n")[2] for section in sections], warnings


BY_WORDS = ["Rent, rent, rent.", "Rent and rent.", "Rent it.", "The rent that is owed is 500."]


def test_its_ranking_is_fused_with_the_ranking_by_words(monkeypatch):
    monkeypatch.setattr(reranker, "_load", lambda name: Prefers("500"))
    assert search("rent") == ([BY_WORDS[at] for at in (1, 3, 0, 2)], [])


def test_it_cannot_drop_one_side_of_a_comparison(monkeypatch):
    monkeypatch.setattr(reranker, "_load", lambda name: Prefers("22"))
    assert len({name for name, _ in found("Revenue of Globex and Initech", *FOLDER, limit=2)}) == 2


def test_it_cannot_bury_an_exact_match(monkeypatch):
    monkeypatch.setattr(reranker, "_load", lambda name: Prefers("wheel"))
    assert search("Was the wheel owed 500?")[0][0] == BY_WORDS[3]


@pytest.mark.parametrize("text", ["Арендная плата за Debian", "Debian 的每月租金"])
def test_it_is_not_used_on_other_scripts(monkeypatch, text):
    monkeypatch.setattr(reranker, "_load", pytest.fail)
    assert reranker.relevance("Debian", [text, text], pytest.fail) == []


def test_a_plain_install_searches_by_words_and_says_nothing(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    assert search("rent") == (BY_WORDS, [])


def test_without_the_hub_a_search_warns_and_goes_by_words(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    ranking, [warning] = search("rent")
    assert ranking == BY_WORDS
    assert "by words alone" in warning and "HF_HUB_OFFLINE is set" in warning


def test_an_older_local_extra_is_named_in_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    monkeypatch.delitem(sys.modules, "reread.selection.cross_encoder", raising=False)
    ranking, [warning] = search("rent")
    assert ranking == BY_WORDS
    assert "tokenizers is missing" in warning


def test_a_folder_that_holds_no_model_is_named_in_a_warning(monkeypatch, tmp_path):
    monkeypatch.setenv("REREAD_RERANKER", str(tmp_path))
    ranking, [warning] = search("rent")
    assert ranking == BY_WORDS
    assert "config.json" in warning and str(tmp_path) in warning


@pytest.mark.engine
def test_the_real_model_gives_the_scores_on_its_card():
    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    scores = reranker.relevance("How many people live in Berlin?", texts, pytest.skip)
    assert scores == pytest.approx([8.607138, -4.320078], abs=0.01)
    assert len(reranker.relevance("[SEP] \ud800 rent " * 999, ["\ud800\0 word " * 999, ""], pytest.fail)) == 2
