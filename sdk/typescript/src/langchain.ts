/** The tap for LangChain.js and LangGraph.js: a callback handler. */

import { createHash } from "node:crypto";
import { emitWith } from "./client.js";
import { currentLabels, joined } from "./context.js";
import { type Fields, type Labels, toJson } from "./events.js";
import { ModelCall, type TapOptions } from "./model-call.js";
import { failure } from "./outcomes.js";
import { Run } from "./runs.js";
import { harmless } from "./safety.js";
import { MAX_OPEN } from "./streams.js";

/** One of LangChain's runs: a chain, a model call or a tool call. */
interface Work {
  labels: Labels;
  parentId?: string;
  children?: Set<string>;
  call?: ModelCall;
  end(outcome: Fields): void;
}

type Metadata = Record<string, any> | undefined;

// The outermost node of a graph, unless it is a part of one of LangChain's own agents.
const AGENT_NODE = /^(?!(?:tools|agent|model|model_request):)([^:|]+):/;
// LangChain does not say whether a call will stream. These agents and models did so last time.
const streamed = new Set<string>();

/** `agent.invoke(input, { callbacks: [langChainTap()] })`. One handler may serve many calls at once. */
export function langChainTap({ streamsOnly, ...own }: TapOptions = {}) {
  const open = new Map<string, Work>();

  function labelsOf(parentId: string | undefined, metadata: Metadata): Labels {
    const given = {
      agent: metadata?.lc_agent_name ?? metadata?.langgraph_checkpoint_ns?.match(AGENT_NODE)?.[1],
      session_id: metadata?.session_id ?? metadata?.thread_id,
      user_id: metadata?.user_id ?? metadata?.userId,
      tenant: metadata?.tenant ?? metadata?.tenant_id,
    };
    return joined<Labels>(open.get(parentId ?? "")?.labels ?? currentLabels(), given, own);
  }

  function begin(id: string, work: Work): void {
    if (open.size >= MAX_OPEN) open.delete(open.keys().next().value!);
    open.set(id, work);
    const parent = open.get(work.parentId ?? "");
    if (parent) (parent.children ??= new Set()).add(id);
  }

  function end(id: string, outcome: Fields): void {
    const work = open.get(id);
    if (!work) return;
    open.delete(id);
    open.get(work.parentId ?? "")?.children?.delete(id);
    // LangChain says nothing of a stream whose reader left it.
    for (const inner of work.children ?? []) end(inner, { reason: "cancelled" });
    work.end(outcome);
  }

  function startModel(id: string, parentId: string | undefined, extra: Metadata, metadata: Metadata): void {
    const labels = labelsOf(parentId, metadata);
    const call = new ModelCall(labels, streamsOnly);
    const model = metadata?.ls_model_name ?? extra?.invocation_params?.model;
    Object.assign(call.fields, { model, provider: metadata?.ls_provider });
    const habit = `${labels.agent}\0${model}`;
    if (extra?.invocation_params?.stream || streamed.has(habit)) call.stream();
    const finish = (outcome: Fields) => {
      if (call.fields.ttft_ms !== undefined && streamed.size < MAX_OPEN) streamed.add(habit);
      else if (outcome.status === "ok") streamed.delete(habit);
      call.end(outcome);
    };
    begin(id, { labels, parentId, call, end: finish });
  }

  const methods = {
    handleChainStart(_: any, __: any, id: string, parentId?: string, ___?: any, metadata?: Metadata) {
      const labels = labelsOf(parentId, metadata);
      const run = labels.run_id || streamsOnly ? undefined : new Run({ ...labels, run_id: id });
      begin(id, { labels: run?.labels ?? labels, parentId, end: (outcome) => run?.end(outcome) });
    },
    handleChainEnd: (_: any, id: string) => end(id, { status: "ok" }),
    handleChainError: (error: any, id: string) => end(id, failure(error)),
    handleLLMStart: (_: any, __: any, id: string, parentId?: string, extra?: Metadata, ___?: any, metadata?: Metadata) =>
      startModel(id, parentId, extra, metadata),
    handleLLMNewToken(token: string, _: any, id: string, __?: any, ___?: any, fields?: any) {
      const message = fields?.chunk?.message;
      // Reasoning and a tool's arguments come with no token. A chunk that holds nothing is no sign of life.
      const others = [...(message?.tool_call_chunks ?? []), ...(Array.isArray(message?.content) ? message.content : [])];
      const size = token?.length || message?.additional_kwargs?.reasoning_content?.length || others.length;
      if (size) open.get(id)?.call?.output(size);
    },
    handleChatModelStreamEvent(event: any, id: string) {
      if (event.event === "content-block-delta") open.get(id)?.call?.output(event.delta?.text?.length ?? 1);
    },
    handleLLMEnd(output: any, id: string) {
      const fields = open.get(id)?.call?.fields;
      harmless(() => Object.assign(fields ?? {}, joined(ending(output.generations[0][0]))));
      end(id, { status: "ok" });
    },
    handleLLMError: (error: any, id: string) => end(id, failure(error, true)),
    handleToolStart(tool: any, input: string, id: string, parentId?: string, _?: any, metadata?: Metadata, name?: string) {
      const [labels, began] = [labelsOf(parentId, metadata), performance.now()];
      const fields = { tool: name ?? tool?.id?.at(-1), args_hash: hashOf(input) };
      const report = (outcome: Fields) => {
        if (!streamsOnly) emitWith("tool_call", labels, fields, outcome, { duration_ms: performance.now() - began });
      };
      begin(id, { labels, parentId, end: report });
    },
    handleToolEnd(output: any, id: string) {
      const failed = output?.tool_call_id && output.status === "error";
      const outcome: Fields = failed ? { status: "error", error_class: "ToolError" } : { status: "ok" };
      end(id, { ...outcome, result_hash: hashOf(output?.tool_call_id ? output.content : output) });
    },
    handleToolError: (error: any, id: string) => end(id, failure(error)),
  };
  const safe = Object.entries(methods).map(([name, method]) => [
    name,
    (...given: unknown[]) => void harmless(() => Reflect.apply(method, undefined, given)),
  ]);
  // Without `awaitHandlers`, callbacks wait in one queue behind those of other tracers.
  return { name: "headwater", awaitHandlers: true, ...(Object.fromEntries(safe) as typeof methods) };
}

function ending({ message, generationInfo }: any): Fields {
  const [usage, said] = [message?.usage_metadata, { ...generationInfo, ...message?.response_metadata }];
  return {
    input_tokens: usage?.input_tokens,
    output_tokens: usage?.output_tokens,
    cached_tokens: usage?.input_token_details?.cache_read,
    cache_write_tokens: usage?.input_token_details?.cache_creation,
    reasoning_tokens: usage?.output_token_details?.reasoning,
    reason: said.finish_reason ?? said.stop_reason ?? said.finishReason ?? message?.additional_kwargs?.stop_reason,
    service_tier: said.service_tier,
  };
}

function hashOf(value: unknown): string | undefined {
  const json = toJson(value);
  return json && createHash("sha256").update(json).digest("hex").slice(0, 16);
}
