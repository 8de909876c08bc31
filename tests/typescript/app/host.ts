import { currentRunId, emit, flush, init, run, score, stats, tapModel, withLabels } from "headwater-sdk";

const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

function scripted(parts: object[], error?: Error, streamsOnly = false) {
  const stream = new ReadableStream(
    {
      pull(controller) {
        if (parts.length) controller.enqueue(parts.shift());
        else if (error) controller.error(error);
        else controller.close();
      },
    },
    { highWaterMark: 0 },
  );
  return tapModel({ modelId: "ours", doStream: async () => ({ stream }) }, { streamsOnly });
}

const programs: Record<string, () => Promise<unknown>> = {
  async values() {
    const circle: Record<string, unknown> = {};
    circle.self = circle;
    const odd = { circle, big: 10n, lone: "\ud800", when: new Date(0), bare: Object.create(null), nan: NaN };
    emit("action", { capability: "email", agent: "x".repeat(300), detail: "y".repeat(10 ** 6), ...odd });
    emit("action", { get capability(): string { throw new Error("from a getter"); } });
    emit("action", null as never);
    const ids = await Promise.all(
      ["a", "b"].map((user_id) =>
        withLabels({ tenant: "acme" }, () =>
          run({ user_id }, async () => {
            await pause(5);
            emit("step");
            return currentRunId();
          }),
        ),
      ),
    );
    score("helpful", 0.5, { run_id: ids[0] });
    const thrown = new TypeError("refused sk-abcdefghijkl");
    const caught = await run({}, () => Promise.reject(thrown)).catch((error) => error);
    return { same: caught === thrown, delivered: await flush(30), ...stats() };
  },
  async flood() {
    init({ maxQueueBytes: 50_000 });
    for (let count = 0; count < 5000; count++) emit("step");
    return { delivered: await flush(0.1), ...stats() };
  },
  async streamsOnly() {
    const model = scripted([{ type: "text-delta", delta: "Some words" }], undefined, true);
    const { stream } = await withLabels({ run_id: "trace" }, () => model.doStream());
    for await (const _ of stream);
  },
  async hidden() {
    const text = { type: "text-delta", delta: "Some words" };
    const search = { type: "tool-call", toolCallId: "1", toolName: "web_search", providerExecuted: true };
    const parts = [text, { type: "reasoning-start" }, search, { type: "tool-result", toolCallId: "1" }, text];
    const { stream } = await scripted(parts, new Error("terminated")).doStream();
    await pause(50);
    const seen = [];
    try {
      for await (const part of stream) seen.push(part.type);
    } catch (error) {
      seen.push((error as Error).message);
    }
    return seen;
  },
};

console.log(JSON.stringify(await programs[process.argv[2]]()));
