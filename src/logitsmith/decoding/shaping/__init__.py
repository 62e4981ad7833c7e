"""Acts on what the goals say of an answer: ends it, mends its ends, or has it go on."""
