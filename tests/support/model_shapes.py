"""One scripted answer in each provider's wire format: a whole body, and the same as a stream of events."""

import base64
import json
import re
import struct
import zlib


def _pieces(text):
    return re.findall(r"\s*\S+\s*|\s+", text)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _tool_uses(call):
    for index, (name, arguments) in enumerate(call.answer.tool_calls):
        yield f"call_{call.number}_{index}", name, arguments if isinstance(arguments, str) else json.dumps(arguments)


def _reason(answer, names):
    """`names` are the API's for an ordinary end, a call of tools, and a lack of tokens."""
    return names.split()[2 if answer.cut_off else bool(answer.tool_calls)]


def chat_body(call):
    answer = call.answer
    message = {"role": "assistant", "content": answer.text or None}
    if answer.tool_calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in _tool_uses(call)
        ]
    usage = {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
    }
    return {
        "id": f"chatcmpl-{call.number}",
        "object": "chat.completion",
        "created": 1,
        "model": call.model,
        "choices": [{"index": 0, "message": message, "finish_reason": _reason(answer, "stop tool_calls length")}],
        "usage": usage,
    }


def chat_events(call):
    whole = chat_body(call)
    envelope = {**whole, "object": "chat.completion.chunk", "usage": None}

    def chunk(delta, finish_reason=None):
        return {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk({"role": "assistant", "content": ""})
    for piece in _pieces(call.answer.text):
        yield chunk({"content": piece})
    for index, (id, name, arguments) in enumerate(_tool_uses(call)):
        opening = {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for half in _halves(arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    yield chunk({}, whole["choices"][0]["finish_reason"])
    if (call.body.get("stream_options") or {}).get("include_usage"):
        yield {**envelope, "choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def responses_body(call):
    answer = call.answer
    output = []
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{call.number}", "role": "assistant", "content": content})
    for id, name, arguments in _tool_uses(call):
        output.append({"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments})
    for index, item in enumerate(answer.items):
        output.append({"id": f"item_{call.number}_{index}", "call_id": f"own_{call.number}_{index}", **item})
    return {
        "id": f"resp_{call.number}",
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if answer.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
        "model": call.model,
        "output": [{**item, "status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.input_tokens,
            "output_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
            "input_tokens_details": {"cached_tokens": answer.cached_tokens},
            "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        },
    }


def _item_events(index, item):
    where = {"output_index": index, "item_id": item["id"]}
    if item["type"] == "message":
        part, where = item["content"][0], {**where, "content_index": 0}
        yield "output_item.added", {"output_index": index, "item": {**item, "content": [], "status": "in_progress"}}
        yield "content_part.added", {**where, "part": {**part, "text": ""}}
        for piece in _pieces(part["text"]):
            yield "output_text.delta", {**where, "delta": piece, "logprobs": []}
        yield "output_text.done", {**where, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**where, "part": part}
    elif item["type"] != "function_call":
        yield "output_item.added", {"output_index": index, "item": {**item, "status": "in_progress"}}
    else:
        yield "output_item.added", {"output_index": index, "item": {**item, "arguments": "", "status": "in_progress"}}
        for half in _halves(item["arguments"]):
            yield "function_call_arguments.delta", {**where, "delta": half}
        yield "function_call_arguments.done", {**where, "name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"output_index": index, "item": item}


def responses_events(call):
    whole = responses_body(call)
    events = [("created", {"response": {**whole, "status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(whole["output"]):
        events += _item_events(index, item)
    events.append((whole["status"], {"response": whole}))
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def anthropic_body(call):
    answer = call.answer
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    for id, name, arguments in _tool_uses(call):
        content.append({"type": "tool_use", "id": id, "name": name, "input": json.loads(arguments)})
    return {
        "id": f"msg_{call.number}",
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": content,
        "stop_reason": _reason(answer, "end_turn tool_use max_tokens"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.input_tokens - answer.cached_tokens - answer.cache_write_tokens,
            "cache_read_input_tokens": answer.cached_tokens,
            "cache_creation_input_tokens": answer.cache_write_tokens,
            "output_tokens": answer.output_tokens,
        },
    }


def anthropic_events(call):
    whole = anthropic_body(call)
    opening = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            halves = _halves(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": call.answer.output_tokens}}
    yield {"type": "message_stop"}


def gemini_body(call):
    answer = call.answer
    parts = [{"text": answer.text}] if answer.text else []
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in answer.tool_calls]
    usage = {
        "promptTokenCount": answer.input_tokens,
        "cachedContentTokenCount": answer.cached_tokens,
        "candidatesTokenCount": answer.output_tokens - answer.reasoning_tokens,
        "thoughtsTokenCount": answer.reasoning_tokens,
        "totalTokenCount": answer.input_tokens + answer.output_tokens,
    }
    return {
        "candidates": [
            {"content": {"role": "model", "parts": parts}, "finishReason": _reason(answer, "STOP STOP MAX_TOKENS")}
        ],
        "usageMetadata": {name: count for name, count in usage.items() if count},
        "modelVersion": call.model,
        "responseId": f"gemini-{call.number}",
    }


def gemini_events(call):
    whole = gemini_body(call)
    *pieces, last = _pieces(call.answer.text) or [""]
    early = {"promptTokenCount": 1, "totalTokenCount": 1}
    for piece in pieces:
        yield {
            **whole,
            "candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}}],
            "usageMetadata": early,
        }
    if last:
        whole["candidates"][0]["content"]["parts"][0]["text"] = last
    yield whole


def converse_body(call):
    answer = call.answer
    content = [{"text": answer.text}] if answer.text else []
    for id, name, arguments in _tool_uses(call):
        content.append({"toolUse": {"toolUseId": id, "name": name, "input": json.loads(arguments)}})
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _reason(answer, "end_turn tool_use max_tokens"),
        "usage": {
            "inputTokens": answer.input_tokens - answer.cached_tokens - answer.cache_write_tokens,
            "cacheReadInputTokens": answer.cached_tokens,
            "cacheWriteInputTokens": answer.cache_write_tokens,
            "outputTokens": answer.output_tokens,
            "totalTokens": answer.input_tokens + answer.output_tokens,
        },
        "metrics": {"latencyMs": 1},
    }


def converse_events(call):
    whole = converse_body(call)
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        where = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            deltas = [{"toolUse": {"input": half}} for half in _halves(json.dumps(use.pop("input")))]
            yield {"contentBlockStart": {**where, "start": block}}
        else:
            deltas = [{"text": piece} for piece in _pieces(block["text"])]
        yield from ({"contentBlockDelta": {**where, "delta": delta}} for delta in deltas)
        yield {"contentBlockStop": where}
    yield {"messageStop": {"stopReason": whole["stopReason"]}}
    yield {"metadata": {"usage": whole["usage"], "metrics": whole["metrics"]}}


def invoke_events(call):
    return map(aws_chunk, anthropic_events(call))


def aws_chunk(event):
    return {"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}}


def aws_frame(event):
    ((kind, payload),) = event.items()
    sort = "exception" if kind.endswith("Exception") else "event"
    texts = {f":{sort}-type": kind, ":content-type": "application/json", ":message-type": sort}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in texts.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))


def embeddings_body(call):
    tokens, vector = call.answer.input_tokens, [0.5, -0.25]
    if call.path.startswith("/model/"):
        return {"embedding": vector, "inputTextTokenCount": tokens}
    if ":" in call.path:
        return {"embeddings": [{"values": vector}], "usageMetadata": {"promptTokenCount": tokens}}
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    return {
        "object": "list",
        "data": data,
        "model": call.model,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


BODIES = {
    "chat": chat_body,
    "responses": responses_body,
    "anthropic": anthropic_body,
    "gemini": gemini_body,
    "converse": converse_body,
    "invoke": anthropic_body,
    "embeddings": embeddings_body,
}
EVENTS = {
    "chat": chat_events,
    "responses": responses_events,
    "anthropic": anthropic_events,
    "gemini": gemini_events,
    "converse": converse_events,
    "invoke": invoke_events,
}
