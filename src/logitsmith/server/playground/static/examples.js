// Each fills the form's fields, by their ids.

const WEATHER = {
  name: "weather",
  parameters: { type: "object", properties: { city: { enum: ["Paris", "Lyon"] } }, required: ["city"] },
};

export const EXAMPLES = {
  "Ban a word": { prompt: "What is the capital of France?", words: "Paris", max_tokens: 24 },
  "Cut clichés": {
    prompt: "Describe a city at night in one poetic sentence.",
    words: "tapestry\nsymphony\na testament to\ntwinkling\nlike diamonds",
  },
  "No emoji": { prompt: "Best day ever 😀😀😀 Pizza tonight 😀😀", raw: true, classes: "emoji", max_tokens: 16 },
  "Never an e": { prompt: "What is a cat?", chars: "eE", max_tokens: 24 },
  Nudge: {
    prompt: "Suggest one city to visit, in one sentence.",
    biases: "Paris = -8\nNew York = -8\nLisbon = 5",
    max_tokens: 24,
  },
  Replace: {
    prompt: "Describe a city at night in one poetic sentence.",
    swaps: "Ravenswood = Lisbon\ndiamonds = sardines",
    max_tokens: 24,
  },
  Mask: {
    prompt: "Write to ada@example.org. Write to ada@example.org. Write to",
    raw: true,
    masked: "email",
    max_tokens: 8,
  },
  "Real links": {
    prompt: "Our help is at https://example.org/help. What is the URL of Wikipedia?",
    masked: "link",
    "on-detect": "ban",
    "allow-prompt": true,
    max_tokens: 32,
  },
  Require: { prompt: "Describe a beach in one sentence.", required: "seagulls" },
  "Word limit": { prompt: "Write an essay about bridges.", counts: "at most 40 words", max_tokens: 80 },
  "Tool call": {
    prompt: "Which city is the capital of France? Look up its weather.",
    words: "Paris",
    tools: JSON.stringify([{ type: "function", function: WEATHER }]),
    "must-call": true,
  },
  "Digits only": {
    prompt: "In what year did World War II end?",
    json: '[{"action": "only", "classes": ["digits"]}]',
    max_tokens: 4,
  },
};

// An upstream takes no boost without a vocabulary, may ignore a required call, and offers too few
// alternatives for a rule that leaves only digits.
const { "Tool call": _call, "Digits only": _digits, ...anywhere } = EXAMPLES;
export const PROXY_EXAMPLES = { ...anywhere, Nudge: { ...EXAMPLES.Nudge, biases: "Paris = -8\nNew York = -8" } };
