// The request as code to copy. It names the API key's variable, never the key.

const base = () => new URL("v1", location.href).href;
const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** As JSON or as a Python literal, on one line. */
function literal(value, names = {}) {
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, names)).join(", ")}]`;
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || typeof value !== "object") return names[value] ?? String(value);
  const pairs = Object.entries(value).map(([k, v]) => `${JSON.stringify(k)}: ${literal(v, names)}`);
  return `{${pairs.join(", ")}}`;
}

function listing(rules, indent, names) {
  const items = rules.map((rule) => `\n${indent}  ${literal(rule, names)}`);
  return `[${items.join(",")}${rules.length ? `\n${indent}` : ""}]`;
}

export function asCurl({ rules, ...fields }, hasKey) {
  const lines = Object.entries(fields).map(([name, value]) => `  "${name}": ${literal(value)},`);
  const json = `{\n${lines.join("\n")}\n  "rules": ${listing(rules, "  ")}\n}`;
  const route = "prompt" in fields ? "completions" : "chat/completions";
  const key = hasKey ? ' -H "Authorization: Bearer $LOGITSMITH_API_KEY"' : "";
  // From standard input, because a big list is longer than an argument may be.
  const command = `curl ${shellQuoted(`${base()}/${route}`)} -H 'Content-Type: application/json'${key}`;
  return `${command} -d @- <<'EOF'\n${json}\nEOF`;
}

export function asPython({ rules, ...fields }, hasKey) {
  const names = { true: "True", false: "False", null: "None" };
  const message = fields.tools ? "message" : "message.content";
  const [route, text] = "prompt" in fields ? ["completions", "text"] : ["chat.completions", message];
  return [
    ...(hasKey ? ["import os", ""] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url="${base()}", api_key=${hasKey ? 'os.environ["LOGITSMITH_API_KEY"]' : '"none"'})`,
    `reply = client.${route}.create(`,
    '    model="any",',
    ...Object.entries(fields).map(([name, value]) => `    ${name}=${literal(value, names)},`),
    `    extra_body={"rules": ${listing(rules, "    ", names)}},`,
    ")",
    `print(reply.choices[0].${text})`,
  ].join("\n");
}
