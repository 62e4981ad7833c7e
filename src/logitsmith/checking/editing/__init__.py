"""How a replacement is written into a text, so that it reads as an editor's would."""
