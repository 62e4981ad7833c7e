// Every text enters the page through `element`, as a text node: never as markup.

const PAUSE = 250; // ms without a keystroke

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function on(id, type, handler) {
  (id ? byId(id) : document).addEventListener(type, handler);
}

/** A bias as a user would type it. */
export const signed = (value) => String(Number(value.toPrecision(3))).replace("-", "−");

export const count = (number, noun, plural = `${noun}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

/** Returns a function that runs some work once the typing pauses, and stops the run before it. */
export function afterPause(work) {
  let timer;
  let running = new AbortController();
  return () => {
    clearTimeout(timer);
    running.abort();
    running = new AbortController();
    timer = setTimeout(work, PAUSE, running.signal);
  };
}

/** Returns a block of a reply, which screen readers announce by its label. */
export function block(className, label) {
  const made = element("span", className);
  made.setAttribute("role", "group");
  made.setAttribute("aria-label", label);
  return made;
}

/** A token with its spaces, control characters and raw bytes made visible. */
export function chip(bytes) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(new Uint8Array(bytes));
  } catch {
    text = bytes.map((b) => (b < 128 ? String.fromCharCode(b) : `\\x${b.toString(16)}`)).join("");
  }
  const names = { " ": "␣", "\n": "↵", "\t": "⇥" };
  const named = (c) => names[c] ?? `\\u{${c.codePointAt(0).toString(16)}}`;
  return element("code", "chip", text.replace(/[\s\p{C}\p{Default_Ignorable_Code_Point}]/gu, named));
}
