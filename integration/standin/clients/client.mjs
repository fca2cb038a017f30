// Makes requests with one official client, as any app would, and prints a line for each outcome.
// Usage: node client.mjs CLIENT MODEL PROMPT KIND...   The port is in GAIAD_URL, and its key in GAIAD_KEY.
const [name, model, prompt, ...kinds] = process.argv.slice(2);
const { GAIAD_URL: url, GAIAD_KEY: apiKey } = process.env;

const messages = [{ role: "user", content: prompt }];
const parameters = { type: "object", required: ["city"], properties: { city: { type: "string" } } };
const tools = [{ type: "function", function: { name: "get_weather", description: "Weather", parameters } }];
const called = (tool, input) => `${tool}(${input.city})`;

async function joined(stream, textOf) {
  let text = "";
  for await (const piece of await stream) text += textOf(piece) ?? "";
  return text;
}

async function anthropic() {
  const { default: Anthropic } = await import("@anthropic-ai/sdk");
  const client = new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });
  const question = { model, messages, max_tokens: 64 };
  const withTool = { ...question, tools: [{ name: "get_weather", description: "Weather", input_schema: parameters }] };
  const show = (message) => message.content.map((block) => block.text ?? called(block.name, block.input)).join("");
  return {
    plain: () => client.messages.create(question).then(show),
    stream: () => client.messages.stream(question).finalMessage().then(show),
    tool: () => client.messages.create(withTool).then(show),
    "tool-stream": () => client.messages.stream(withTool).finalMessage().then(show),
    count: async () => (await client.messages.countTokens({ model, messages })).input_tokens > 0,
  };
}

async function openai() {
  const { default: OpenAI } = await import("openai");
  const client = new OpenAI({ baseURL: url + "/v1", apiKey, maxRetries: 0 });
  const chat = client.chat.completions;
  const show = ({ choices: [{ message }] }) =>
    message.content || message.tool_calls.map((call) => called(call.function.name, JSON.parse(call.function.arguments))).join("");
  return {
    plain: () => chat.create({ model, messages }).then(show),
    stream: () => chat.stream({ model, messages }).finalChatCompletion().then(show),
    tool: () => chat.create({ model, messages, tools }).then(show),
    "tool-stream": () => chat.stream({ model, messages, tools }).finalChatCompletion().then(show),
    respond: () => joined(client.responses.create({ model, input: prompt, stream: true }), (event) => event.delta),
  };
}

async function ollama() {
  const { Ollama } = await import("ollama");
  const client = new Ollama({ host: url, headers: { Authorization: "Bearer " + apiKey } });
  const show = ({ message }) => message.content + (message.tool_calls ?? []).map((call) => called(call.function.name, call.function.arguments)).join("");
  const names = ({ models }) => models.map((entry) => entry.name).join(" ");
  return {
    plain: () => client.chat({ model, messages }).then(show),
    stream: () => joined(client.chat({ model, messages, stream: true }), show),
    tool: () => client.chat({ model, messages, tools }).then(show),
    "tool-stream": () => joined(client.chat({ model, messages, tools, stream: true }), show),
    generate: () => joined(client.generate({ model, prompt, stream: true }), (piece) => piece.response),
    embed: async () => (await client.embed({ model, input: prompt })).embeddings.length,
    list: () => client.list().then(names),
    ps: () => client.ps().then(names),
    show: async () => (await client.show({ model })).capabilities,
    unload: async () => (await client.generate({ model, prompt: "", keep_alive: 0 })).done_reason,
  };
}

// The class of the client's error, and what its fields say.
function refusal(error) {
  const fields = [error.constructor.name, error.status ?? error.status_code, error.code ?? error.error?.error?.type];
  return `${fields.filter(Boolean).join(" ")}${/exceeds the available context/.test(error.message) ? ", overflow" : ": " + error.message}`;
}

const requests = await { anthropic, openai, ollama }[name]();
const start = (kind) => requests[kind]().catch(refusal).then((outcome) => `${kind}: ${outcome}`);
for (const step of kinds) {
  // Kinds that are joined by + are sent at once.
  console.log((await Promise.all(step.split("+").map(start))).join("\n"));
}
