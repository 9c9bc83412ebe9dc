"""The tiny models' tokenizers and chat templates, and the prompts that transformers makes with them.

One tokenizer works on bytes, as Qwen's and Llama 3's do. The other is of SentencePiece's kind, as Gemma's and
Phi-3's are: it marks spaces, puts one before the text, and spells unknown characters in bytes.
"""

import json

import tokenizers
import transformers
from tokenizers import AddedToken, decoders, models, pre_tokenizers, processors, trainers

VOCABULARY_SIZE = 320
CORPUS = [
    "The sky is blue because the air scatters short waves of light more than long ones.",
    "The user asks a question, and the assistant answers it in the words that it knows.",
    "Is there a café near the station? There is one, and the tea there is the best in the town.",
]
SPECIAL = ["<unk>", "<s>", "</s>", "<|user|>", "<|assistant|>", "<|system|>", "<|end|>"]
# Added, but not flagged as special: three that structure a conversation, and an ordinary word.
UNFLAGGED = ["<|tool|>", "<think>", "</think>", "<table>"]

TEMPLATES = {
    # A first token of its own, the date, tools as JSON, and blocks that are indented.
    "llama": """{{ bos_token }}<|system|>Year {{ strftime_now("%Y") | length }}
{% if tools %}
    {% for tool in tools %}
{{ tool | tojson(indent=1) }}
    {% endfor %}
{% endif %}<|end|>
{% for message in messages %}
    {% if message.tool_calls is defined %}
<|assistant|><|tool|>{{ message.tool_calls | tojson }}<|end|>
    {% else %}
<|{{ message.role }}|>{{ message.content | trim }}<|end|>
    {% endif %}
{% endfor %}
{% if add_generation_prompt %}<|assistant|>{% endif %}""",
    # Loop controls, a namespace, the generation tag, and reasoning that is dropped from old answers.
    "qwen": """{%- set seen = namespace(count=0) %}
{%- for message in messages %}
    {%- if not message.content %}{% continue %}{% endif %}
    {%- set seen.count = seen.count + 1 %}
    {%- if seen.count > 100 %}{% break %}{% endif %}
    {{- '<|' + message.role + '|>' }}
    {%- if message.role == 'assistant' %}
        {%- generation %}{{ message.content.split('</think>')[-1] }}{% endgeneration %}
    {%- else %}{{ message.content }}{% endif %}
    {{- '<|end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|assistant|>{% endif %}
{%- if enable_thinking is false %}<think></think>{% endif %}""",
    # Refuses some conversations, and joins the parts of a message.
    "gemma": """{{ bos_token }}{% for message in messages %}
{% if loop.first and message.role == 'assistant' %}{{ raise_exception('The user speaks first') }}{% endif %}
<|{{ message.role }}|>
{% if message.content is string %}{{ message.content }}{% else %}
{% for part in message.content %}{{ part.text | trim }}{% endfor %}{% endif %}<|end|>
{% endfor %}<|assistant|>
""",
    # Text before the first control token, and none of its own at the start.
    "phi": """Chat: {% for message in messages %}
    {{- '<|' + message.role + '|>\\n' + message.content + '<|end|>\\n' }}
{%- endfor %}{% if add_generation_prompt %}{{ '<|assistant|>\\n' }}{% else %}{{ eos_token }}{% endif %}""",
}


def _said(*turns):
    return [{"role": role, "content": content} for role, content in turns]


CONVERSATIONS = [
    {"messages": _said(("user", "Why is the sky blue?"))},
    {
        "messages": _said(
            ("system", "Be brief."), ("user", " naïve 日本語 🙂\n"), ("assistant", ""), ("user", "a <")
        )
    },
    {
        "messages": _said(
            ("user", "A <table> & <|other|>"), ("assistant", "<think>Hm</think> No"), ("user", "So")
        )
    },
    {"messages": _said(("user", "Tea?")), "enable_thinking": False},
    {"messages": _said(("user", "Tea?")), "tools": [{"name": "café", "about": "<b> & 'c'"}]},
    {"messages": _said(("user", "Tea?")), "add_generation_prompt": False},
]


def _on_bytes():
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE - len(UNFLAGGED),
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def _on_pieces():
    trained = tokenizers.Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    reserved = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256))]
    size = VOCABULARY_SIZE - len(UNFLAGGED)
    trained.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=size, special_tokens=reserved, show_progress=False)
    )
    learned = json.loads(trained.to_str())["model"]
    merges = [tuple(pair) for pair in learned["merges"]]
    tokenizer = tokenizers.Tokenizer(
        models.BPE(learned["vocab"], merges, unk_token="<unk>", byte_fallback=True)
    )
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def make_tokenizer(shape):
    tokenizer = _on_bytes() if shape in ("llama", "qwen") else _on_pieces()
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in UNFLAGGED])
    if shape != "qwen":
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    if shape == "phi":  # Its control tokens swallow the spaces that follow them.
        tokenizer.add_special_tokens(
            [AddedToken(token, rstrip=True, normalized=False) for token in SPECIAL[3:]]
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATES[shape]
    )


def expected_prompts(tokenizer):
    """Each conversation with its ids, and a plain prompt with its own."""
    chats = []
    for conversation in CONVERSATIONS:
        variables = {key: value for key, value in conversation.items() if key != "messages"}
        options = {"add_generation_prompt": True, "return_dict": False, **variables}
        ids = tokenizer.apply_chat_template(conversation["messages"], **options)
        chats.append({"messages": conversation["messages"], "variables": variables, "ids": ids})
    return {"chats": chats, "text": CORPUS[0], "text_ids": tokenizer(CORPUS[0]).input_ids}
