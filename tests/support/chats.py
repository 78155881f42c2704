"""Chat templates in the styles of real models, and chats for them."""

import pytest

import huozi

SPELLINGS = """<s> </s> <|im_start|> <|im_end|> <|head|> <|/head|> <|eot|> [INST] [/INST] [TOOLS]
    [/TOOLS] <turn> </turn> <|system|> <|user|> <|assistant|> <|tool|> <|USER|>"""
SPECIALS = SPELLINGS.split()
TEMPLATES = {
    "llama": """{{- bos_token }}
{%- for message in messages %}
    {%- set body = message.content if message.content is defined else message.tool_calls | tojson %}
    {{- '<|head|>' + message['role'] + '<|/head|>\\n\\n' + body | trim + '<|eot|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|head|>assistant<|/head|>\\n\\n' }}{% endif %}""",
    "qwen": """{% if tools %}
<|im_start|>system
{% for tool in tools %}
  {{ tool | tojson(indent=1) }}
{% endfor %}
<|im_end|>
{% endif %}
{% for message in messages %}
<|im_start|>{{ message.role }}{{ message.name }}
{% generation %}{{ (message.content or '').split('</think>')[-1].lstrip('\\n') }}{% endgeneration %}
{% for call in message.tool_calls %}
<tool_call>{{ call.function.name }}{{ call.function.arguments | tojson }}</tool_call>
{% endfor %}
{{ message.reasoning_content }}<|im_end|>
{% endfor %}
{{ '<|im_start|>assistant\\n' if add_generation_prompt }}""",
    "mistral": """{%- set state = namespace(parts=[bos_token], system='') %}
{%- if tools is not none %}{{ '[TOOLS] %s[/TOOLS]' % (tools | tojson) }}{% endif %}
{%- for message in messages %}
    {%- if message.role == 'system' %}
        {%- set state.system = message.content %}{% continue %}
    {%- endif %}
    {%- set text = ' [INST] {}{} [/INST]'.format(state.system, message.content)
        if message.role == 'user' else message.get('content', '') ~ eos_token %}
    {%- set text = message.tool_calls | tojson ~ text if message.tool_calls else text %}
    {%- set state.parts = state.parts + [text | trim] %}
{%- endfor %}
{{- state.parts | join }}""",
    "gemma": """{% macro turn(role, content) %}<turn>{{ role }}
{% for part in (content or '').split('~') %}{{ part | trim | replace('^', '') }}{% endfor %}</turn>
{% endmacro %}
{{ bos_token }}{% for message in messages %}
{{ turn(dict(assistant='model').get(message.role, message.role), message.content) }}
{{- message.tool_calls }}{% endfor %}""",
    # These spell a token from the role, and leave half of one open beside a name.
    "phi": """{% for m in messages %}{{ '<|' + m['role'] + '|>' + m.get('content', '') }}
{{- m.tool_calls }}{% if m.name %}<|{{ m.name }}|>{% endif %}</s>{% endfor %}""",
    "glm": """{% for m in messages %}{% set who = m.role %}{% set tag = who | upper %}
<|{{ who }}|>{{ '<|' ~ tag ~ '|>' }}{{ m.content }}{{ m.tool_calls }}{% endfor %}""",
}
WITH_TOOLS = ("qwen", "mistral")


def conversation(text, reply=None):
    """A chat, and its tools, with `text()` wherever a user or a tool has a say."""
    reply = reply or text
    call = {"function": {"name": reply(), "arguments": {reply(): [reply(), 1.5, None]}}}
    messages = [
        {"role": "system", "content": text()},
        {"role": "user", "content": text(), "name": text()},
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning": reply()},
        {"role": "tool", "content": text()},
        {"role": "assistant", "content": reply()},
        {"role": "user", "content": text()},
    ]
    return messages, [{"name": text(), "description": text(), "parameters": {text(): {}}}]


def reference(folder):
    # The last release for Python 3.10 prints a `None` content, and does not fill in reasoning.
    return pytest.importorskip("transformers", "5.21").AutoTokenizer.from_pretrained(folder)


def controls(tok, ids):
    tokens = ((id, tok.id_to_token(id)) for id in ids)
    return [token for id, token in tokens if tok._added_id(token) == id]


def with_unmarked(tokens, **options):
    """A tokenizer with added tokens that are not special."""
    plain = huozi.train(["hello"], vocab_size=258, special_tokens={"bos": "<s>", "eos": "</s>"})
    return plain.with_tokens(tokens, **options)


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}
