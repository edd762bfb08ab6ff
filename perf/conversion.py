"""Compare our conversion of SmolLM3-3B with the publisher's weights under `transformers`.

Run as `python -m perf.conversion`, after `pip install torch transformers`. It needs about 8 GB of memory.
It exits with status 1 if a token id differs, or if the top next token agrees less than 3 times in 4.
"""

import asyncio
import sys
from pathlib import Path

import httpx2

from reread.models.local import hub, machine
from reread.models.local.defaults import DEFAULT
from reread.models.local.engine import EngineConfig, start_engine
from reread.models.local.sources import _to_convert

SAMPLES = {
    "prose": "The supply boat calls once a month, when the sea allows, and it's the only way that letters, "
    "flour and oil can reach the keeper of the lighthouse.",
    "code": "def mean(values):\n    if not values:\n        raise ValueError('empty')\n"
    "    return sum(values) / len(values)\n",
    "digits": "12 + 30 = 42, 1000 + 234 = 1234, and pi is about 3.14159265358979.",
    "Chinese": "灯塔在海边。每天晚上，守塔人都会点亮灯，渔船就能找到回家的路。",
    "emoji": "Happy birthday! 🎉🎂 Love from all of us 👨‍👩‍👧 at the café ❤️",
}
LONG_TEXTS = sorted(Path("src/reread/models/local").glob("*.py"))  # These are only tokenized.
LEAST_AGREEMENT = 0.75


def publishers_reading(texts):
    """Return each text's token ids, and the top next token and its probability along each sample."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    token_ids = list(map(AutoTokenizer.from_pretrained(DEFAULT).encode, texts))
    token_lists = token_ids[: len(SAMPLES)]
    model = AutoModelForCausalLM.from_pretrained(DEFAULT, dtype=torch.bfloat16)
    with torch.inference_mode():
        tops = [model(torch.tensor([ids])).logits[0].float().softmax(-1).max(-1) for ids in token_lists]
    return token_ids, [list(zip(top.indices.tolist(), top.values.tolist(), strict=True)) for top in tops]


async def main():
    path = _to_convert(DEFAULT, hub.files(DEFAULT)).fetch()
    texts = [*SAMPLES.values(), *(file.read_text("utf-8") for file in LONG_TEXTS)]
    expected, predictions = publishers_reading(texts)

    async with (
        start_engine(EngineConfig(str(path), DEFAULT, 512, 1, 512, machine.cores())) as engine,
        httpx2.AsyncClient(
            base_url=engine.address, headers={"authorization": f"Bearer {engine.key}"}, timeout=None
        ) as client,
    ):

        async def tokens(route, **body):
            return (await client.post(route, json=body)).raise_for_status().json()["tokens"]

        same_ids = [await tokens("/tokenize", content=text, add_special=True) for text in texts] == expected
        print(f"The ids of {sum(map(len, expected)):,} tokens are {'the same' if same_ids else 'DIFFERENT'}.")
        results = []
        for name, ids, predicted in zip(SAMPLES, expected, predictions, strict=False):
            for length, (token, probability) in enumerate(predicted, 1):
                ours = await tokens(
                    "/completion", prompt=ids[:length], n_predict=1, temperature=0, return_tokens=True
                )
                results.append((ours[:1] == [token], probability))
            print(f"{name:<8} {sum(agrees for agrees, _ in results[-len(ids) :])} of {len(ids)}", flush=True)

    agreed = sum(agrees for agrees, _ in results)
    confident = [agrees for agrees, probability in results if probability > 0.5]
    print(f"The top next token agrees at {agreed} of {len(results)} positions,")
    print(f"and at {sum(confident)} of the {len(confident)} where the publisher's model gives it over 50%.")
    return same_ids and agreed >= LEAST_AGREEMENT * len(results)


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)
