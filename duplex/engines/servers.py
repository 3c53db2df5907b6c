"""Asks a chat server, once, what its model can do. Each server tells that in its own way."""

import asyncio
import contextlib
import re
from dataclasses import replace

import numpy as np

from duplex.chat import UNLIMITED, Message, Profile, Tool
from duplex.engines.content import Json, to_openai
from duplex.engines.dialect import FLAT_SCHEMAS, IGNORES_TOOL_CHOICE, THINKS, TOOLS_AS_TEXT, Dialect
from duplex.engines.refusals import classify
from duplex.engines.thoughts import mentions_thinking, opens_thought, thinking_switch
from duplex.engines.tools import describe_tool
from duplex.errors import MediaLimitError, ModelError
from duplex.media import Frame
from duplex.runtime import bodies
from duplex.runtime.endpoint import Endpoint, ServedModel

VLLM, LLAMA_CPP, OLLAMA, LM_STUDIO = "vLLM", "llama.cpp", "Ollama", "LM Studio"

_PATIENCE_S = 5.0  # with a route that the server may not have
_OLLAMA_CONTEXT_TOKENS = 4096  # its least default. It cuts a longer prompt with no word
_HELLO = [{"role": "user", "content": "Hello"}]
_UNANSWERED = (ModelError, TimeoutError, *bodies.MALFORMED)


async def ask_server(server: Endpoint, model: ServedModel, fields: Json) -> tuple[Profile, Dialect]:
    """`fields` go with each chat request. What the server does not tell stays None."""
    owner, context = model.listing.get("owned_by"), model.listing.get("max_model_len")
    profile, prompt = Profile(context_tokens=context if isinstance(context, int) else None), None
    asks = {"vllm": [_vllm], "llamacpp": [_llama_cpp]}.get(str(owner), [_ollama, _lm_studio, _llama_cpp])
    for ask in asks if owner == "vllm" or not profile.context_tokens else []:
        with contextlib.suppress(*_UNANSWERED):
            profile, prompt = await ask(server, model, {"model": model.name, "messages": _HELLO} | fields)
            break
    quirks = [TOOLS_AS_TEXT] * (profile.tools is False) + [THINKS] * bool(profile.thinks)
    quirks += [IGNORES_TOOL_CHOICE, FLAT_SCHEMAS] * (profile.server == OLLAMA)
    if prompt is None:  # the name is all that there is to go by, until an answer has come
        is_open = not profile.thinks and bool(re.search(r"\br1\b|qwq|thinking", model.name, re.I))
        return profile, Dialect(server.name, quirks, begins_in_thought=is_open)
    return profile, Dialect(server.name, quirks, begins_in_thought=opens_thought(prompt), is_sure=True)


async def _vllm(server: Endpoint, model: ServedModel, hello: Json) -> tuple[Profile, str | None]:
    """It states only its context, so it is shown a picture and a tool."""

    async def refusal_of(fields: Json) -> ModelError | None:
        try:
            await server.ask("chat/completions", hello | fields | {"max_tokens": 1})
        except ModelError as error:
            return classify(str(error))
        return None

    async def prompt_with(fields: Json) -> str:
        ids = (await server.ask("../tokenize", hello | fields))["tokens"]
        return str((await server.ask("../detokenize", {"model": model.name, "tokens": ids}))["prompt"])

    picture = Message("user", [Frame(np.zeros((64, 64, 3), np.uint8)), "Hello"])
    of_picture = await refusal_of({"messages": await to_openai([picture])})
    of_tool = await refusal_of({"tools": [{"type": "function", "function": describe_tool(Tool("greet"))}]})
    profile = Profile(
        server=VLLM,
        context_tokens=model.listing.get("max_model_len"),
        images=UNLIMITED if of_picture is None else 0 if isinstance(of_picture, MediaLimitError) else None,
        tools=True if of_tool is None else False if "tool-call-parser" in str(of_tool) else None,
    )
    with contextlib.suppress(*_UNANSWERED):
        on, off = [
            await prompt_with({"chat_template_kwargs": thinking_switch(each)}) for each in (True, False)
        ]
        return replace(profile, thinks=True if on != off or opens_thought(on) else None), await prompt_with(
            {}
        )
    return profile, None


async def _llama_cpp(server: Endpoint, model: ServedModel, hello: Json) -> tuple[Profile, str | None]:
    async with asyncio.timeout(_PATIENCE_S):
        props = await server.ask("../props")
    profile = Profile(
        server=LLAMA_CPP,
        context_tokens=int(props["default_generation_settings"]["n_ctx"]) or None,
        images=_most(props.get("modalities", {}).get("vision")),
        clips=_most(props.get("modalities", {}).get("audio")),
        tools=props.get("chat_template_caps", {}).get("supports_tool_calls"),
        thinks=mentions_thinking(props["chat_template"]) if props.get("chat_template") else None,
    )
    with contextlib.suppress(*_UNANSWERED):
        return profile, str((await server.ask("../apply-template", hello))["prompt"])
    return profile, None


async def _ollama(server: Endpoint, model: ServedModel, hello: Json) -> tuple[Profile, str | None]:
    async with asyncio.timeout(_PATIENCE_S):
        shown = await server.ask("../api/show", {"model": model.name})
    can, context = set(shown["capabilities"]), None
    with contextlib.suppress(*_UNANSWERED):  # only a loaded model has a context, and this loads it
        await server.ask("../api/generate", {"model": model.name, "stream": False})
        loaded = {
            each["name"]: each.get("context_length") for each in (await server.ask("../api/ps"))["models"]
        }
        context = loaded.get(model.name) or loaded.get(f"{model.name}:latest")
    profile = Profile(
        server=OLLAMA,
        context_tokens=context or (None if shown.get("remote_host") else _OLLAMA_CONTEXT_TOKENS),
        images=_most("vision" in can),
        clips=_most("audio" in can),
        tools="tools" in can,
        thinks="thinking" in can,
    )
    return profile, None


async def _lm_studio(server: Endpoint, model: ServedModel, hello: Json) -> tuple[Profile, str | None]:
    async with asyncio.timeout(_PATIENCE_S):
        listed = {each["key"]: each for each in (await server.ask("../api/v1/models"))["models"]}
    can, loaded = listed[model.name].get("capabilities", {}), listed[model.name].get("loaded_instances")
    context = loaded[0]["config"]["context_length"] if loaded else None
    return Profile(server=LM_STUDIO, context_tokens=context, images=_most(can.get("vision"))), None


def _most(takes: bool | None) -> int | None:
    return None if takes is None else UNLIMITED * takes
