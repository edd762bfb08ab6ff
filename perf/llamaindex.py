"""Answer a file of `reread eval qa` questions with LlamaIndex, and score the replies with reread's scorer.

    pip install llama-index-core llama-index-llms-openai-like llama-index-embeddings-huggingface
    pip install pandas pypdf beautifulsoup4 defusedxml
    pip install --no-deps llama-index-readers-file  # It pins an older striprtf than reread's.
    python -m perf.llamaindex SET/test.jsonl --run DIR --model llamacpp:NAME --base-url URL

The model gets the sampling, thinking budget and output limit of its reread profile. A document is read as the
peer's guides advise: chunks are embedded, and the best 30 are reranked to fill reread's local reading budget.
A CSV file goes to its SQL engine, with the two rows nearest the question as samples. The prompts are the
peer's own, plus the sentence that asks for a final answer.

Replies are saved in DIR as they come, so a second run pays only for the rest. `scores.jsonl` has no text.
"""

import argparse
import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from reread.benchmarks.qa import BENCHMARK, number_score
from reread.evaluation.report.formatting import with_interval
from reread.evaluation.statistics import mean_score
from reread.models.connect import preview_model
from reread.models.options import ModelOptions
from reread.prompts import default_prompts
from reread.selection.search import LOCAL_READ_TOKENS
from reread.support.rows import write_rows

EMBEDDER, RERANKER = "intfloat/e5-small-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
CANDIDATES, CHUNKS_READ, OVERLAP_TOKENS, SAMPLE_ROWS = 30, 5, 50, 2
FINAL_ANSWER = default_prompts()["qa_format"]


@cache
def embedder():
    from llama_index.embeddings.huggingface import HuggingFaceEmbedding

    return HuggingFaceEmbedding(EMBEDDER, query_instruction="query: ", text_instruction="passage: ")


@cache
def reranker():
    from llama_index.core.postprocessor import SentenceTransformerRerank

    return SentenceTransformerRerank(model=RERANKER, top_n=CHUNKS_READ)


@cache
def index_of(path):
    from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
    from llama_index.core.node_parser import SentenceSplitter

    splitter = SentenceSplitter(chunk_size=LOCAL_READ_TOKENS // CHUNKS_READ, chunk_overlap=OVERLAP_TOKENS)
    pages = SimpleDirectoryReader(input_files=[path]).load_data()
    return VectorStoreIndex.from_documents(pages, transformations=[splitter], embed_model=embedder())


def from_document(path, question, llm):
    """Retrieve now, and return the function that asks the model."""
    from llama_index.core import QueryBundle

    engine = index_of(path).as_query_engine(
        llm, similarity_top_k=CANDIDATES, node_postprocessors=[reranker()]
    )
    chunks = engine.retrieve(QueryBundle(question))
    return lambda: engine.synthesize(QueryBundle(f"{question}\n{FINAL_ANSWER}"), chunks)


def from_table(path, question, llm):
    """Load and index the table now, and return the function that asks the model."""
    import pandas as pd
    from llama_index.core import PromptTemplate, SQLDatabase, VectorStoreIndex
    from llama_index.core.indices.struct_store import sql_query
    from llama_index.core.schema import TextNode
    from sqlalchemy import StaticPool, create_engine

    frame = pd.read_csv(path, on_bad_lines="skip")
    names = [re.sub(r"\W+", "_", name) for name in frame.columns]
    folded = [name.lower() for name in names]
    frame.columns = [name + "_" * folded[:at].count(name.lower()) for at, name in enumerate(names)]
    database = create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})
    frame.to_sql("data", database, index=False)
    rows = [TextNode(text=str(row)) for row in frame.itertuples(index=False, name=None)]
    samples = VectorStoreIndex(rows, embed_model=embedder()).as_retriever(similarity_top_k=SAMPLE_ROWS)
    asking, _, ending = sql_query.DEFAULT_RESPONSE_SYNTHESIS_PROMPT_TMPL_V2.rpartition("\n")
    engine = sql_query.NLSQLTableQueryEngine(
        SQLDatabase(database),
        llm,
        response_synthesis_prompt=PromptTemplate(f"{asking}\n{FINAL_ANSWER}\n{ending}"),
        rows_retrievers={"data": samples},
        embed_model=embedder(),
    )
    return lambda: engine.query(question)


def model_of(profile, replies):
    """Return the peer's client for the profile. It adds each of the server's replies to `replies`."""
    import httpx
    from llama_index.llms.openai_like import OpenAILike

    def keep(response):
        if response.read() and response.is_success:
            replies.append(response.json())

    budget = dict.fromkeys(profile.thinking.budget_fields, profile.max_thinking)
    thinking = {**budget, **profile.thinking.with_budget} if profile.max_thinking else {}
    return OpenAILike(
        model=profile.model,
        api_base=profile.base_url,
        api_key="unused",
        is_chat_model=True,
        context_window=profile.window or 16_384,
        max_tokens=profile.output_limit,
        timeout=profile.deadline,
        additional_kwargs={"extra_body": {**profile.fields, **thinking}},
        http_client=httpx.Client(trust_env=False, event_hooks={"response": [keep]}),
    )


def prepared(row, folder, profile):
    """Return the function that answers the row, as a line for the file of replies."""
    path, replies = folder / row["document"], []
    reader = from_table if path.suffix == ".csv" else from_document
    ask = reader(path, row["question"], model_of(profile, replies))

    def answer():
        reply = ask()
        return {
            "id": row["id"],
            "reply": str(reply),
            "sql": (reply.metadata or {}).get("sql_query"),
            "cut": replies[-1]["choices"][0]["finish_reason"] == "length",
            "tokens": sum(each["usage"]["total_tokens"] for each in replies),
            "version": version("llama-index-core"),
        }

    return answer


def read_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()] if path.exists() else []


def collect(rows, given, saved):
    """Each row is charged the time since the last one ended, so the rows add up to the whole run."""
    profile = preview_model(given.model, ModelOptions.of({"base_url": given.base_url}))
    last = time.monotonic()
    # Indexing comes first, so that it does not compete with a model on the same machine.
    waiting = [prepared(row, given.data.parent, profile) for row in rows]
    with ThreadPoolExecutor(given.concurrency) as pool, saved.open("a", encoding="utf-8") as file:
        for done in as_completed([pool.submit(each) for each in waiting]):
            if error := done.exception():
                print(f"A question failed: {error}")
                continue
            seconds, last = time.monotonic() - last, time.monotonic()
            print(json.dumps({**done.result(), "seconds": round(seconds, 1)}), file=file, flush=True)


def score(row, reply, metric):
    """A cut reply scores zero, as it does in `reread eval`."""
    text, references = reply["reply"], row["answer"]
    if metric == "number":
        right = number_score(text, references)
    else:
        right = BENCHMARK.score(text, references, row["question"]).values["contains"]
    kept = {key: reply[key] for key in ("cut", "tokens", "seconds", "version")}
    return {"id": row["id"], "right": bool(right) and not reply["cut"], **kept}


def main():
    parser = argparse.ArgumentParser(prog="python -m perf.llamaindex", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--run", type=Path, required=True, metavar="DIR")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", metavar="URL")
    parser.add_argument("--subset")
    parser.add_argument("--limit", type=int, help="Take only the file's first rows.")
    parser.add_argument("--metric", choices=("contains", "number"), default="contains")
    parser.add_argument("--concurrency", type=int, default=1)
    given = parser.parse_args()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    rows = [row for row in read_lines(given.data) if given.subset in (None, row.get("subset"))][: given.limit]
    given.run.mkdir(parents=True, exist_ok=True)
    saved = given.run / "replies.jsonl"
    done = {reply["id"] for reply in read_lines(saved)}
    collect([row for row in rows if row["id"] not in done], given, saved)
    replies = {reply["id"]: reply for reply in read_lines(saved)}
    if missing := sum(row["id"] not in replies for row in rows):
        raise SystemExit(f"{missing} of {len(rows)} questions have no reply. Run it again to ask those.")
    scores = [score(row, replies[row["id"]], given.metric) for row in rows]
    write_rows(given.run / "scores.jsonl", scores)
    right = mean_score([(each["id"], 100 * each["right"]) for each in scores])
    tokens, seconds = (fmean(each[key] for each in scores) for key in ("tokens", "seconds"))
    print(f"{with_interval(right.mean, right.ci)} percent of {len(scores)} are right.")
    print(f"A question took {tokens:,.0f} tokens and {seconds:,.0f} s.")


if __name__ == "__main__":
    main()
