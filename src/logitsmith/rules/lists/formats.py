"""The names of the formats, and what a summary calls each."""

FORMATS = {
    "rules": "logitsmith rules",
    "lines": "one entry a line",
    "commas": "entries between commas",
    "array": "a JSON array",
    "biases": "entries with biases",
    "multipliers": "entries with multipliers",
    "counts": "entries with counts",
    "replacements": "entries with preferred words",
    "regexes": "regular expressions",
    "sillytavern": "a SillyTavern list",
    "kobold": "Kobold Lite settings",
    "vale": "a Vale rule",
    "codespell": "a codespell dictionary",
    "gitleaks": "gitleaks' rules",
    "request": "a request's fields",
}
