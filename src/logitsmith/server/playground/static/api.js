import { byId } from "./dom.js";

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
    throw new Problem({ message: "The server does not answer. Is it still running?" });
  });
  if (response.status === 401) {
    const message = key ? "That key is wrong." : "This server needs its API key.";
    throw new Problem({ message, field: "key" });
  }
  if (!response.ok) throw new Problem((await response.json()).error);
  return response;
}

export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n\n");
    rest = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: {"))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Problem(event.error);
      yield event;
    }
  }
}
