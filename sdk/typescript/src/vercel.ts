/** The tap for the Vercel AI SDK, versions 5 and later. */

import { currentLabels, joined } from "./context.js";
import type { Fields } from "./events.js";
import { ModelCall, type TapOptions } from "./model-call.js";
import { failure } from "./outcomes.js";
import { harmless } from "./safety.js";

// The tap reads ahead, so that a slow or departed reader does not look like a hung model.
const MAX_PARTS_AHEAD = 65_536;

/** The same model, whose calls are reported: `streamText({ model: tapModel(openai("gpt-5")), ... })`. */
export function tapModel<Model extends object>(model: Model, options: TapOptions = {}): Model {
  const tapped = (method: "doGenerate" | "doStream") => async (request: any) => {
    const call = harmless(() => begin(model, options, method === "doStream"));
    try {
      const result = await (model as any)[method](request);
      return (call && harmless(() => (method === "doStream" ? streamed(call, result) : whole(call, result)))) ?? result;
    } catch (error) {
      call?.end(failure(error, true));
      throw error;
    }
  };
  const get = (target: Model, name: string | symbol) =>
    name === "doGenerate" || name === "doStream" ? tapped(name) : Reflect.get(target, name);
  return harmless(() => new Proxy(model, { get })) ?? model;
}

function begin(model: any, { streamsOnly, ...labels }: TapOptions, streaming: boolean): ModelCall {
  const call = new ModelCall(joined(currentLabels(), labels), streamsOnly);
  Object.assign(call.fields, { model: model.modelId, provider: model.provider?.split(".")[0] });
  if (streaming) call.stream();
  return call;
}

function whole(call: ModelCall, result: any): unknown {
  harmless(() => Object.assign(call.fields, joined(ending(call, result), { model: result.response?.modelId })));
  call.end({ status: "ok" });
  return result;
}

function streamed(call: ModelCall, result: any): unknown {
  const reader = result.stream.getReader();
  // An error is queued like a part, since erroring a stream would drop the parts before it.
  const ahead = new ReadableStream<{ part?: unknown; error?: unknown }>(
    {
      async pull(controller) {
        try {
          const { done, value } = await reader.read();
          if (!done) {
            harmless(() => observe(call, value));
            return controller.enqueue({ part: value });
          }
          call.end({ status: "ok" });
        } catch (error) {
          call.end(failure(error, true));
          controller.enqueue({ error });
        }
        controller.close();
      },
      cancel(reason) {
        call.end({ reason: "cancelled" });
        return reader.cancel(reason);
      },
    },
    { highWaterMark: MAX_PARTS_AHEAD },
  ).getReader();
  const stream = new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await ahead.read();
        if (done) controller.close();
        else if ("error" in value) controller.error(value.error);
        else controller.enqueue(value.part);
      },
      cancel: (reason) => ahead.cancel(reason),
    },
    { highWaterMark: 0 },
  );
  return { ...result, stream };
}

function observe(call: ModelCall, part: any): void {
  switch (part.type) {
    case "text-delta":
    case "reasoning-delta":
    case "tool-input-delta":
      return part.delta ? call.output(part.delta.length) : undefined;
    case "reasoning-start":
      return call.stream()?.think();
    case "tool-input-start":
    case "tool-call":
      return part.providerExecuted ? call.stream()?.startTool(part.toolCallId ?? part.id, part.toolName) : undefined;
    case "tool-result":
      return part.preliminary ? undefined : call.stream()?.endTool(part.toolCallId);
    case "response-metadata":
      call.fields.model = part.modelId ?? call.fields.model;
      return;
    case "error":
      return call.end(failure(part.error, true));
    case "finish":
      Object.assign(call.fields, ending(call, part));
      return call.end({ status: "ok" });
  }
}

/** Version 5 has plain counts, as each provider makes them. Later ones have totals, with their parts. */
function ending(call: ModelCall, { usage = {}, finishReason, providerMetadata }: any): Fields {
  const { inputTokens: input, outputTokens: output } = usage;
  const own: any = Object.values(providerMetadata ?? {})[0] ?? {};
  const common = { reason: (finishReason?.unified ?? finishReason)?.replace("-", "_"), service_tier: own.serviceTier };
  if (typeof input === "object") {
    const cache = { cached_tokens: input.cacheRead, cache_write_tokens: input.cacheWrite };
    return { ...common, ...cache, input_tokens: input.total, output_tokens: output?.total, reasoning_tokens: output?.reasoning };
  }
  const [cached, written] = [usage.cachedInputTokens, own.cacheCreationInputTokens ?? own.usage?.cacheWriteInputTokens];
  const cacheOutside = /anthropic|bedrock/.test(call.fields.provider ?? "");
  const reasoningOutside = usage.totalTokens >= input + output + usage.reasoningTokens;
  return {
    ...common,
    input_tokens: input + (cacheOutside ? (cached ?? 0) + (written ?? 0) : 0),
    output_tokens: output + (reasoningOutside ? usage.reasoningTokens : 0),
    cached_tokens: cached,
    cache_write_tokens: written,
    reasoning_tokens: usage.reasoningTokens,
  };
}
