"""Each view says what a text means once it is decoded, and which of it no rule judges."""
