// Each fills the form's fields, by their ids.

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
  "Digits only": {
    prompt: "What is two plus two?",
    json: '[{"action": "only", "classes": ["digits"]}]',
    max_tokens: 1,
  },
};
