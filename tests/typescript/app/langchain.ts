import { ChatOpenAI } from "@langchain/openai";
import { langChainTap } from "headwater-sdk";
import { createAgent, tool } from "langchain";
import { z } from "zod";

const callbacks = [langChainTap()];
const model = new ChatOpenAI({ model: "gpt-4o", maxRetries: 0 });

if (process.argv[2] === "work") {
  const schema = z.object({ item: z.string() });
  const search = tool(({ item }) => `3 of ${item}`, { name: "search", schema });
  const reserve = tool(() => Promise.reject(new RangeError("none left")), { name: "reserve", schema });
  const agent = createAgent({ model, tools: [search, reserve], name: "clerk" });
  const config = { callbacks, configurable: { thread_id: "s-1" }, metadata: { user_id: "u-1" } };
  let text = "";
  for await (const [part] of await agent.stream({ messages: "Rope?" }, { ...config, streamMode: "messages" })) {
    if (part.type === "ai") text += part.text;
  }
  console.log(text);
} else {
  for await (const _ of await model.stream("Tides?", { callbacks }));
}
