import { byId } from "./dom.js";

const SILENT = "The server does not answer. Is it still running?";
const GONE = "The server went away in the middle of the reply. Its log may say why; start it again.";

/** `field` is the id of an input; `param` is the server's name for a part of the request. */
export class Problem extends Error {
  constructor({ message, param, code, field }) {
    super(message);
    Object.assign(this, { param, code, field });
  }
}

export async function call(path, body, signal) {
  const key = byId("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Problem({ message: "A key is plain ASCII.", field: "key" });
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    body: body instanceof Blob ? body : JSON.stringify(body),
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    signal,
  }).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Problem({ message: SILENT });
  });
  if (response.status === 401) {
    const message = key ? "That key is wrong." : "This server needs its API key.";
    throw new Problem({ message, field: "key" });
  }
  if (!response.ok) throw await refusalIn(response);
  return response;
}

export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { value, done } = await reader.read().catch(lost);
    if (done) throw new Problem({ message: GONE });
    const lines = (unfinished + value).split("\n\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (!line.startsWith("data: {")) continue; // a keep-alive
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Problem(event.error);
      yield event;
    }
  }
}

function lost(error) {
  throw error.name === "AbortError" ? error : new Problem({ message: GONE });
}

/** A gateway in front of a server that has died answers with a page of its own. */
async function refusalIn(response) {
  const body = await response.json().catch(() => ({}));
  return new Problem(body.error ?? { message: `${SILENT} (HTTP ${response.status})` });
}
