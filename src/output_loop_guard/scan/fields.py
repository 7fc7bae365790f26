"""The usual names of the fields in a row of results: its output, its prompt, its id and so on."""

import re
from dataclasses import dataclass
from functools import lru_cache

_OUTPUT = re.compile(
    r"""
    ( (model|llm|ai|assistant|raw|final|generated|predicted|ocr)_ )?
    ( response | output | completion | generation | prediction | pred | resp | answer | reply | text )
    ( s | _text | _?\d+ | _[ab] )?
    | replies
    | (?! expected | ref | gold | target | true | correct ) \w+_ ( response | output | completion | prediction )
    """,
    re.VERBOSE,
)
_VAGUE_OUTPUT = ("content", "result", "results", "assistant", "generated", "markdown", "transcription", "translation")
"""These often name something else, such as a score or an input. They count only in a row with no clearer name."""
_REASONING = ("reasoning", "reasoning_content", "thinking")
_PROMPT = ("prompt", "instruction", "question", "query", "problem", "input", "prompts", "request", "model_input")
_CONVERSATION = ("messages", "conversation", "conversations", "contents")
_INPUT = (*_PROMPT, "system", "system_prompt", "context")
_REQUEST_PARTS = (*_CONVERSATION, "body", "params", "tools")
_FINISH = ("finish_reason", "stop_reason", "done_reason")
_MODEL = ("model", "model_name", "model_id")
_ID = ("custom_id", "record_id", "id", "key", "uid", "uuid")
_PLACE = ("idx", "index", "file", "filename", "file_name", "path", "image", "image_path", "url", "name", "page")
"""These tell the rows apart where there is no id."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Fields:
    """Which of a row's keys may hold what, as the row spells them. The likeliest comes first."""

    output: tuple[str, ...]
    vague_output: tuple[str, ...]
    reasoning: tuple[str, ...]
    prompt: tuple[str, ...]
    conversation: tuple[str, ...]
    finish: tuple[str, ...]
    model: tuple[str, ...]
    id: tuple[str, ...]
    not_input: tuple[str, ...]
    """Every key whose text may have come from the model."""
    request_parts: tuple[str, ...]
    """Those of them that are part of a request, if they hold a list or an object."""


@lru_cache(maxsize=64)
def fields_of(keys: tuple[str, ...]) -> Fields:
    """The rows of a file mostly have the same keys, so this is worked out once."""
    names = {key: plain_name(key) for key in keys}

    def among(wanted: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(key for name in wanted for key in keys if names[key] == name)

    other_ids = tuple(key for key, name in names.items() if name.endswith("_id") and name not in _MODEL)
    return Fields(
        output=tuple(key for key, name in names.items() if _OUTPUT.fullmatch(name)),
        vague_output=among(_VAGUE_OUTPUT),
        reasoning=among(_REASONING),
        prompt=among(_PROMPT),
        conversation=among(_CONVERSATION),
        finish=among(_FINISH),
        model=among(_MODEL),
        id=among(_ID) + other_ids + among(_PLACE),
        not_input=tuple(key for key, name in names.items() if name not in _INPUT),
        request_parts=among(_REQUEST_PARTS),
    )


def is_output_name(key: str) -> bool:
    name = plain_name(key)
    return name in _VAGUE_OUTPUT or _OUTPUT.fullmatch(name) is not None


def plain_name(key: str) -> str:
    """`Model Output`, `modelOutput` and `model-output` all become `model_output`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s.-]+", "_", key.strip()).lower()


def values_at(value: object, path: str) -> list[object]:
    """What `--field` names. Dots lead into objects. In a list, a number picks an item, and a name looks in each."""
    if not path:
        return [value]
    name, _, rest = path.partition(".")
    if isinstance(value, dict):
        if path in value:
            return [value[path]]
        return values_at(value[name], rest) if name in value else []
    if not isinstance(value, list):
        return []
    if name.isdecimal():
        return values_at(value[int(name)], rest) if int(name) < len(value) else []
    return [found for item in value for found in values_at(item, path)]
