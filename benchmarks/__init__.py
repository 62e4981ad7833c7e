"""Speed and quality, beside other engines. Run them with `make bench`."""
