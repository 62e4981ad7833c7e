"""From logits to a token: the sampler steps, their chain and the draw."""
