"""What the opt-in tests with SmolLM2-135M-Instruct share."""

import zlib

LOOPING_PROMPT = "Escribe un cuento largo sobre un gato."
"""With greedy decoding, the model loops on this within its first 100 tokens."""
HEALTHY_PROMPT = "What is the capital of France?"
MAX_TOKENS = 400


def in_template(prompt):
    """`prompt` in the model's chat template, for an API that only extends text."""
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    return f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"


def repeats(text):
    """A client with a stream gets a few hundred characters of a loop before the guard holds the rest back."""
    return len(text) > 500 and len(zlib.compress(text.encode())) < len(text.encode()) / 4


def assert_recovered(answer):
    """The retry is sampled, so its words and its length are not known beforehand."""
    print(answer.stop, answer.marker, answer.text, sep="\n")
    first = answer.marker["trips"][0]
    assert first["action"] == "retry"
    assert answer.stop in ("done", "limit")
    assert len(answer.text.rstrip()) >= first["keep"] - 2  # the kept text may end in a blank line
    assert not repeats(answer.text)
    assert (answer.output_tokens or 0) <= MAX_TOKENS
