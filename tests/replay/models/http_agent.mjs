// An agent with no instrumentation and no dependency. It passes no header on to its model.
import { createServer } from "node:http";
import { randomUUID } from "node:crypto";

const tools = [{ type: "function", function: { name: "find_order", parameters: {} } }];

async function answer({ input, history }) {
  if (input === "ping") return "pong";
  const system = `It is ${new Date().toISOString()}. The ticket is ${randomUUID()}.`;
  const messages = [{ role: "system", content: system }, ...history, { role: "user", content: input }];
  for (;;) {
    const response = await fetch(`${process.env.MODEL_URL}/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
      body: JSON.stringify({ model: "m", messages, tools }),
    });
    if (!response.ok) return "Done, I suppose.";
    const { message } = (await response.json()).choices[0];
    if (!message.tool_calls) return message.content;
    messages.push(message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: "shipped" });
  }
}

const server = createServer(async (request, response) => {
  const body = JSON.parse(Buffer.concat(await request.toArray()));
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ answer: await answer(body) }));
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
