"""Tools, schemas and small chat templates that word tool use as each family of models does."""

from tests.support.models import TURNS, byte_tokenizer, tiny_model

WEATHER_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Oslo", "Lima"]}, "hot": {"type": "boolean"}},
    "required": ["city", "hot"],
    "additionalProperties": False,
}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": WEATHER_SCHEMA}}
CLOCK = {"type": "function", "function": {"name": "clock", "description": "Tells the time."}}
TOOLS = [WEATHER, CLOCK]
AS_WEATHER = {"type": "json_schema", "json_schema": {"name": "weather", "schema": WEATHER_SCHEMA}}
ANY_WEATHER = [{"city": city, "hot": hot} for city in ("Oslo", "Lima") for hot in (True, False)]


def named(name):
    return {"type": "function", "function": {"name": name}}


def _template(call, told=""):
    offer = "{% if tools %}" + told + "{% for t in tools %}{{ t.function | tojson }}{% endfor %}\n{% endif %}"
    calls = "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + call + "{% endfor %}"
    return offer + TURNS.replace("{{ m.content }}", "{{ m.content }}" + calls)


_ONLY_ONE = "{% if not loop.first %}{{ raise_exception('one call at a time') }}{% endif %}"
_TAGS = "{% for k, v in f.arguments.items() %}<parameter={{ k }}>\n{{ v }}\n</parameter>\n{% endfor %}"
TEMPLATES = {
    "blocks": _template("<tool_call>\n{{ f | tojson }}\n</tool_call>"),
    "tags": _template("<tool_call>\n<function={{ f.name }}>\n" + _TAGS + "</function>\n</tool_call>"),
    "bare": _template(_ONLY_ONE + '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}'),
    "list": _template("", told="Reply with <|tool_call|> and a list. "),
    "unknown": _template("<tool_call>{{ f.name }}({{ f.arguments }})</tool_call>"),
    "described": _template("<call>{{ f.name }}:{{ f.arguments | tojson }}</call>"),
}
RESPONSE_TEMPLATE = {
    "start_anchor": "assistant:",
    "fields": {
        "content": {"content": "text"},
        "tool_calls": {
            "open_pattern": r"<call>(?P<name>\w+):",
            "close": "</call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}},
        },
    },
}


def tool_tokenizer(family="blocks", special=(), ending=""):
    """The `special` tokens take the ids from 257 on, and `ending` is the end of every prompt."""
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = TEMPLATES[family] + ending
    tokenizer.add_tokens(list(special), special_tokens=True)
    if family == "described":
        tokenizer.response_template = RESPONSE_TEMPLATE
    return tokenizer


def tool_model(folder, family="blocks", special=(), **config):
    tiny_model(folder, **{"vocab_size": 257 + len(special)} | config)
    tool_tokenizer(family, special).save_pretrained(folder)
    return str(folder)
