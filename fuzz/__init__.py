"""Seeds for the fuzzers: python -m fuzz FOLDER."""
