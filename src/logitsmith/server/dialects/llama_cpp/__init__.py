"""Part of llama-server's own API, which front ends such as SillyTavern use."""
