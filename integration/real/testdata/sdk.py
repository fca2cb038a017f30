"""Usage: sdk.py SDK MODEL PROMPT. Holds a conversation through an official SDK, plain and then streamed, and prints the answer."""

import json
import os
import pathlib
import sys

sdk, model, prompt = sys.argv[1:]
SCHEMA = {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]}
FUNCTION = {"type": "function", "function": {"name": "read", "description": "Read a file.", "parameters": SCHEMA}}


def run(name, arguments):
    assert (name, arguments) == ("read", {"file": "note.txt"}), (name, arguments)
    return pathlib.Path("note.txt").read_text()


# Each turn adds the reply and its tools' results to the messages. It returns the text, or None after a call.


def openai_turn(messages, streamed):
    import openai

    completions = openai.OpenAI(max_retries=0).chat.completions
    request = {"model": model, "messages": messages, "tools": [FUNCTION]}
    if streamed:
        with completions.stream(**request) as stream:
            reply = stream.get_final_completion().choices[0].message
    else:
        reply = completions.create(**request).choices[0].message
    messages.append(reply)
    for call in reply.tool_calls or []:
        result = run(call.function.name, json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None if reply.tool_calls else reply.content


def anthropic_turn(messages, streamed):
    import anthropic

    client = anthropic.Anthropic(max_retries=0)
    request = {"model": model, "messages": messages, "max_tokens": 100, "tools": [{"name": "read", "input_schema": SCHEMA}]}
    if streamed:
        with client.messages.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = client.messages.create(**request)
    if reply.stop_reason != "tool_use":
        return "".join(block.text for block in reply.content)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": run(call.name, call.input)} for call in calls]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return None


def ollama_turn(messages, streamed):
    import ollama

    client = ollama.Client(**json.loads(os.environ["CLIENT_ARGUMENTS"]))
    reply = client.chat(model, messages, tools=[FUNCTION], stream=streamed)
    parts = [part.message for part in (reply if streamed else [reply])]
    text, calls = "".join(part.content or "" for part in parts), [call for part in parts for call in part.tool_calls or []]
    messages.append({"role": "assistant", "content": text, "tool_calls": calls})
    for call in calls:
        messages.append({"role": "tool", "tool_name": call.function.name, "content": run(call.function.name, call.function.arguments)})
    return None if calls else text


def converse(streamed):
    turn = {"openai": openai_turn, "anthropic": anthropic_turn, "ollama": ollama_turn}[sdk]
    messages = [{"role": "user", "content": prompt}]
    return turn(messages, streamed) or turn(messages, streamed), len(messages)


plain, streamed = converse(False), converse(True)
assert plain == streamed, (plain, streamed)
print(plain[0])
