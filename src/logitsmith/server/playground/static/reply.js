// One reply, token by token.

import { block, byId, count, element } from "./dom.js";
import { nameOf, setOddsOpen, showOdds } from "./odds.js";

const REASONS = { stop: "finished", length: "at the limit", content_filter: "ended by a rule", tool_calls: "called a tool" };
const WRITING = "writing…";
const steps = new WeakMap();

export class Pane {
  constructor(id) {
    this.text = byId(id).querySelector(".reply");
    this.status = byId(id).querySelector("[role=status]");
    this.text.addEventListener("focusin", ({ target }) => {
      if (!steps.has(target)) return;
      setOddsOpen(true);
      pick(target);
    });
    this.text.addEventListener("keydown", (event) => this.move(event));
  }

  get tokens() {
    return [...this.text.querySelectorAll(".token")];
  }

  reset() {
    this.text.replaceChildren();
    this.status.textContent = "";
  }

  start() {
    this.status.textContent = WRITING;
  }

  interrupt() {
    if (this.status.textContent === WRITING) this.status.textContent = "stopped";
  }

  add(step) {
    const holder = this.holderOf(step);
    holder.append(...step.undone.map(struck));
    if (step.token !== null) holder.append(this.token(step));
    else if (step.text) this.text.append(element("span", "dictated", element("span", "", step.text))); // a halt's
    for (const { start, end } of step.required) this.markRequired(start, end);
  }

  /** Shows a whole call as the client gets it. */
  addCall({ function: call }) {
    this.text.append(element("span", "called", `${call.name}(${call.arguments})`));
  }

  token(step) {
    const text = step.is_marker ? step.text.replaceAll("\n", "↵") : step.text;
    const token = element("span", "token", ...spaced("span", step.ends ? "end" : text));
    token.classList.toggle("end", step.ends);
    token.classList.toggle("marker", step.is_marker);
    token.classList.toggle("dictated", step.is_dictated);
    token.classList.toggle("steered", step.undone.length > 0 || step.is_changed);
    token.setAttribute("role", "button");
    token.tabIndex = this.text.querySelector(".token") ? -1 : 0;
    steps.set(token, step);
    return token;
  }

  /** A thought and the tool calls each have a block, which is made when its first token comes. */
  holderOf(step) {
    if (!step.in_thought && (!step.in_call || step.ends)) return this.text;
    const [kind, label] = step.in_thought ? ["thought", "Thought"] : ["call", "Tool call"];
    if (!this.text.lastElementChild?.matches(`.${kind}`)) this.text.append(block(kind, label));
    return this.text.lastElementChild;
  }

  /** The server counts code points. */
  markRequired(start, end) {
    let at = 0;
    for (const token of this.tokens) {
      const from = at;
      at += [...steps.get(token).text].length;
      if (from < end && at > start) token.classList.add("required");
    }
  }

  finish(reason, rewinds) {
    const written = count(this.text.querySelectorAll(".token:not(.end)").length, "token");
    const thought = this.text.querySelectorAll(".thought .token").length;
    const parts = [written, thought && `${thought} in the thought`, rewinds && count(rewinds, "rewind"), REASONS[reason]];
    this.status.textContent = parts.filter(Boolean).join(" · ");
  }

  /** Shows the first token at which the rules made a difference, or failing that lowered a phrase. */
  pickFirstChange() {
    const tokens = this.tokens;
    const lowered = tokens.find((token) => steps.get(token).thinned.length);
    const token = this.text.querySelector(".steered") ?? lowered ?? tokens[0];
    if (token && !document.querySelector(".picked")) pick(token);
  }

  move(event) {
    const tokens = this.tokens;
    const at = tokens.indexOf(event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: tokens.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    tokens[to]?.focus({ preventScroll: true });
  }
}

/** Leaves the leading space outside the tag, where a line can break without a stray mark. */
function spaced(tag, text) {
  const [, space, rest] = text.match(/^( *(?=\S))?(.*)$/s);
  return [space ?? "", element(tag, "", rest)];
}

/** A character that was stopped after its first bytes could still have become any of many. */
function struck({ text, is_cut: isCut, cause }) {
  const unknown = cause?.effect === "server" ? "withheld" : isCut && "unfinished character";
  const [space, lost] = spaced("del", text);
  if (unknown) lost.append(element("i", "", `(${unknown})`));
  return element("span", "undone", space, lost, element("small", "cause", cause ? nameOf(cause) : "dead end"));
}

function pick(token) {
  document.querySelector(".picked")?.classList.remove("picked");
  token.closest(".reply").querySelector('[tabindex="0"]').tabIndex = -1;
  token.tabIndex = 0;
  token.classList.add("picked");
  showOdds(steps.get(token));
  token.scrollIntoView({ block: "nearest" });
}
