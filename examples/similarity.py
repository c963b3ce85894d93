"""Ranks sentences by how close they are in meaning to the first, with MiniLM (Xenova/all-MiniLM-L6-v2).

It needs huggingface_hub, and tokenizers 1.0 or later.
"""

from __future__ import annotations

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

import acl
from acl.graph import Model

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256  # What the model was trained on.
SENTENCES = [
    "A cat is sleeping on the sofa.",
    "Interest rates rose again this quarter.",
    "The kitten naps on the couch.",
    "A dog is running across the park.",
]


def embedding(model: Model, tokens: list[int]) -> np.ndarray:
    """The mean of the tokens' last states, at a length of 1."""
    ids = np.array([tokens], "int64")
    outputs = model.run({"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)})
    return acl.l2_normalize(acl.reduce(outputs["last_hidden_state"][0], "mean", axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    parser.add_argument("--int8", action="store_true", help="use the quantized model, a quarter of the size")
    options = parser.parse_args()
    if len(options.sentences) < 2:
        parser.error("give at least two sentences")
    model = acl.load(hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx" if options.int8 else "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, Truncation(MOST_TOKENS)
    encode = tokenizer.compile().encode

    first, *others = options.sentences
    vectors = np.stack([embedding(model, encode(sentence).ids) for sentence in options.sentences])
    print(first)
    for cosine, index in zip(*acl.top_k(acl.matmul(vectors[1:], vectors[0]), len(others)), strict=True):
        print(f"{cosine:6.2f}  {others[index]}")


if __name__ == "__main__":
    main()
