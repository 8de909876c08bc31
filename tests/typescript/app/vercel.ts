import { createOpenAI } from "@ai-sdk/openai";
import * as ai6 from "ai";
import * as ai5 from "ai-5";
import { createOpenAI as createOpenAI5 } from "ai-5-openai";
import * as ai7 from "ai-7";
import { createOpenAI as createOpenAI7 } from "ai-7-openai";
import { run, score, tapModel } from "headwater-sdk";

const settings = { baseURL: process.env.OPENAI_BASE_URL };
const asked = { prompt: "Tides?", maxRetries: 0 };
const writer = { agent: "writer" };
const model5 = tapModel(createOpenAI5(settings).chat("gpt-4o"), writer);
const model6 = tapModel(createOpenAI(settings).chat("gpt-4o"), writer);
const model7 = tapModel(createOpenAI7(settings).chat("gpt-4o"), writer);
const { stream, generate } = {
  5: {
    stream: (abortSignal?: AbortSignal) => ai5.streamText({ model: model5, ...asked, abortSignal }),
    generate: () => ai5.generateText({ model: model5, ...asked }),
  },
  6: {
    stream: (abortSignal?: AbortSignal) => ai6.streamText({ model: model6, ...asked, abortSignal }),
    generate: () => ai6.generateText({ model: model6, ...asked }),
  },
  7: {
    stream: (abortSignal?: AbortSignal) => ai7.streamText({ model: model7, ...asked, abortSignal }),
    generate: () => ai7.generateText({ model: model7, ...asked }),
  },
}[process.argv[3] as "5" | "6" | "7"];

async function read(): Promise<string> {
  let text = "";
  for await (const part of stream().textStream) text += part;
  return text;
}

if (process.argv[2] === "work") {
  await run({ user_id: "u-1", session_id: "s-1" }, async () => {
    console.log(await read());
    console.log((await generate()).text);
    await generate().catch((error) => console.log(error.statusCode));
    score("helpful", true);
  });
} else if (process.argv[2] === "leave") {
  for await (const _ of stream().textStream) break;
} else {
  await read();
}
