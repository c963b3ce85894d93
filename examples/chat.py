"""Chats with SmolLM2-135M-Instruct, and prints each reply as it comes. Each line that you type is a turn.

It needs huggingface_hub, and tokenizers 1.0 or later. docs/decoders.md says how to get the ONNX file.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import acl
from acl.graph import Model

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
TURN = "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


class Conversation:
    """The session holds the cache of all that has been said, so a run takes only the new tokens."""

    def __init__(self, model: Model) -> None:
        self.session, self.length = model.session(), 0
        self.takes_positions = "position_ids" in [spec.name for spec in model.inputs]

    def next_token(self, tokens: list[int]) -> int:
        """The likeliest token to follow these."""
        total = self.length + len(tokens)
        inputs = {"input_ids": np.array([tokens], "int64"), "attention_mask": np.ones((1, total), "int64")}
        if self.takes_positions:
            inputs["position_ids"] = np.arange(self.length, total)[None]
        logits = self.session.run(inputs)["logits"]
        self.length = total
        return int(logits[0, -1].argmax())

    def reply(self, prompt: list[int], end: int, most_tokens: int) -> Iterator[int]:
        token = self.next_token(prompt)
        for _ in range(most_tokens):
            if token == end:
                return
            yield token
            token = self.next_token([token])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL.onnx")
    parser.add_argument("--weights", choices=["int8", "int4"], help="quantize a float file's weights as it loads")
    parser.add_argument("--most-tokens", type=int, default=256, help="of a reply (default: %(default)s)")
    options = parser.parse_args()
    conversation = Conversation(acl.load(options.model, weights=options.weights))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    end = tokenizer.token_to_id("<|im_end|>")

    for turn, line in enumerate(sys.stdin):
        prompt = tokenizer.encode(("" if turn else SYSTEM) + TURN.format(line.strip())).ids
        text = tokenizer.decode_stream()
        for token in conversation.reply(prompt, end, options.most_tokens):
            print(text.step(token) or "", end="", flush=True)  # A character may take several tokens.
        print(flush=True)


if __name__ == "__main__":
    main()
