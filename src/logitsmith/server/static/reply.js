// One reply, token by token, and the odds at the token that is picked.

import { byId, chip, count, element } from "./dom.js";

const REASONS = { stop: "finished", length: "at the limit", content_filter: "no token left" };
const WRITING = "writing…";
const steps = new WeakMap();

export class Pane {
  constructor(id) {
    this.text = byId(id).querySelector(".reply");
    this.status = byId(id).querySelector("[role=status]");
    this.text.addEventListener("focusin", ({ target }) => steps.has(target) && pick(target));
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
    const holder = step.in_thought ? this.thought() : this.text;
    holder.append(...step.undone.map(struck));
    if (step.token === null) return;
    const text = step.is_marker ? step.text.replaceAll("\n", "↵") : step.text;
    const token = element("span", "token", ...spaced("span", step.ends ? "end" : text));
    token.classList.toggle("end", step.ends);
    token.classList.toggle("marker", step.is_marker);
    token.classList.toggle("steered", isSteered(step));
    token.setAttribute("role", "button");
    token.tabIndex = this.text.querySelector(".token") ? -1 : 0;
    steps.set(token, step);
    holder.append(token);
  }

  /** Returns the block for the thought, which is made when its first token comes. */
  thought() {
    if (!this.text.querySelector(".thought")) {
      const block = element("span", "thought");
      block.setAttribute("role", "group");
      block.setAttribute("aria-label", "Thought");
      this.text.append(block);
    }
    return this.text.querySelector(".thought");
  }

  finish(reason, rewinds) {
    const written = count(this.text.querySelectorAll(".token:not(.end)").length, "token");
    const thought = this.text.querySelectorAll(".thought .token").length;
    const parts = [written, thought && `${thought} in the thought`, rewinds && count(rewinds, "rewind"), REASONS[reason]];
    this.status.textContent = parts.filter(Boolean).join(" · ");
  }

  /** Shows the first token at which the rules made a difference. */
  pickFirstChange() {
    const token = this.text.querySelector(".steered") ?? this.tokens[0];
    if (token && !document.querySelector(".picked")) pick(token);
  }

  move(event) {
    const tokens = this.tokens;
    const at = tokens.indexOf(event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: tokens.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    tokens[to]?.focus();
  }
}

/** Whether the rules moved at least a fifth of the probability. A marker is forced by no rule. */
function isSteered({ odds, undone, is_marker: isMarker }) {
  const isMoved = odds.some(({ before, after }) => Math.abs(before - after) >= 0.2);
  return undone.length > 0 || (isMoved && !isMarker);
}

/** Leaves the leading space outside the tag, where a line can break without a stray mark. */
function spaced(tag, text) {
  const [, space, rest] = text.match(/^( *(?=\S))?(.*)$/s);
  return [space ?? "", element(tag, "", rest)];
}

function struck({ text, cause }) {
  const label = cause ? `${cause.effect === "ban" ? "ban" : "bias"} on “${cause.text}”` : "dead end";
  return element("span", "undone", ...spaced("del", text), element("small", "cause", label));
}

function pick(token) {
  document.querySelector(".picked")?.classList.remove("picked");
  token.closest(".reply").querySelector('[tabindex="0"]').tabIndex = -1;
  token.tabIndex = 0;
  token.classList.add("picked");
  const step = steps.get(token);
  const heads = ["Token", "Before the rules", "After the rules"].map((h) => element("th", "", h));
  const rows = step.odds.map(({ id, bytes, before, after }) => {
    const drawn = id === step.token ? element("small", "drawn", "drawn") : "";
    const cells = [element("td", "", chip(bytes), drawn), bar("before", before), bar("after", after)];
    return element("tr", "", ...cells);
  });
  byId("odds").replaceChildren(element("table", "", element("tr", "", ...heads), ...rows));
}

function bar(kind, probability) {
  const fill = element("span", `fill ${kind}`);
  fill.style.width = `${100 * probability}%`;
  const percent = probability < 0.001 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`;
  const label = element("span", probability ? "" : "banned", probability ? percent : "banned");
  return element("td", "", element("div", "bar", element("span", "track", fill), label));
}
