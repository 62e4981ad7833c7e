"""Rules for engines that only let a processor edit logits, and so cannot rewind."""
