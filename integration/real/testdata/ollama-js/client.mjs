// Usage: node client.mjs HOST MODEL. Prints what Ollama's client for JavaScript lists, and then the answer.
import { Ollama } from "ollama";

const [host, model] = process.argv.slice(2);
const ollama = new Ollama({ host });
console.log((await ollama.list()).models.map((listed) => listed.name).join(" "));
for await (const part of await ollama.chat({ model, messages: [{ role: "user", content: "Hello" }], stream: true })) {
  process.stdout.write(part.message.content);
}
