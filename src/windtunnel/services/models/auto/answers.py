"""The last word of a conversation, in the form that the agent asked for."""

import re
from typing import Any

from windtunnel.builtin.schemas import SchemaError, checker
from windtunnel.services.models.auto.steps import tells_of_trouble
from windtunnel.services.models.conversation import Json, an_object, objects

MOST_DEPTH = 8
_GOES_WELL = re.compile(r"succe|^ok|done|complete|resolved|finished|approved|sent|refunded", re.IGNORECASE)
_GOES_BADLY = re.compile(r"escalat|needs?_?[a-z]|human|review|warn", re.IGNORECASE)
_PROSE = re.compile(r"summary|message|answer|reply|response|text|reason|detail|note|expla", re.IGNORECASE)
_STATUS = re.compile(r"status|state|outcome", re.IGNORECASE)


def saying(value: Any, schema: Json, words: str, *, failed: bool) -> Any:
    """`value` fits the schema. Each field that can tell how it went now does, as far as it still fits."""
    try:
        breaches = checker(schema, "it")
    except SchemaError:
        return value
    said = _Teller(schema, words, failed).tell("answer", value, schema, 0)
    if not breaches(said):
        return said
    if isinstance(said, dict) and isinstance(value, dict):
        for name, each in said.items():
            if not breaches(value | {name: each}):
                value = value | {name: each}
    return value


class _Teller:
    def __init__(self, root: Json, words: str, failed: bool) -> None:
        self._root, self._words, self._failed = root, words, failed

    def tell(self, name: str, value: Any, given: Any, depth: int) -> Any:
        schema, failed, is_bad = self._plain(given), self._failed, _is_bad(name)
        kind = schema.get("type")
        kinds = kind if isinstance(kind, list) else [kind]
        if depth > MOST_DEPTH or "const" in schema:
            return value
        if isinstance(choices := schema.get("enum"), list) and choices:
            ranked = sorted(choices, key=lambda it: _is_bad(str(it)) - bool(_GOES_WELL.search(str(it))))
            tells = any(_is_bad(str(each)) or _GOES_WELL.search(str(each)) for each in choices)
            return ranked[-1] if failed else ranked[0] if tells else value
        if fields := an_object(schema.get("properties")):
            had = an_object(value)
            told = {key: self.tell(key, had.get(key), each, depth + 1) for key, each in fields.items()}
            return {key: each for key, each in told.items() if key in had or each not in (None, {})}
        if "boolean" in kinds:
            return is_bad == failed
        if "string" in kinds and not schema.keys() & {"format", "pattern"}:
            if _STATUS.search(name):
                return "failed" if failed else "success"
            if failed:
                return self._words
            return value and "" if is_bad else self._words if _PROSE.search(name) else value
        if "array" in kinds and (failed or is_bad):
            takes_words = self._plain(schema.get("items")).get("type") == "string"
            return [self._words] if failed and is_bad and takes_words else []
        if ("integer" in kinds or "number" in kinds) and (failed or is_bad):
            return int(failed and is_bad)
        return value

    def _plain(self, given: Any) -> Json:
        """Through references, and the first choice that is not null."""
        schema = an_object(given)
        for _ in range(MOST_DEPTH):
            if isinstance(reference := schema.get("$ref"), str):
                schema = self._root
                for part in reference.split("/")[1:]:
                    schema = an_object(schema.get(part))
            elif choices := objects(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
                schema = next((each for each in choices if each.get("type") != "null"), {})
        return schema


def _is_bad(name: str) -> bool:
    return tells_of_trouble(name.replace("_", " ")) or bool(_GOES_BADLY.search(name))
