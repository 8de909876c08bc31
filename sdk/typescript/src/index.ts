export { emit, flush, init, stats } from "./client.js";
export { currentRunId, withLabels } from "./context.js";
export type { EventType, Fields, Labels } from "./events.js";
export { langChainTap } from "./langchain.js";
export type { TapOptions } from "./model-call.js";
export { run, score } from "./runs.js";
export type { Options } from "./settings.js";
export { tapModel } from "./vercel.js";
