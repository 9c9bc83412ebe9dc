"""plait's benchmark against other runtimes. `python -m bench --help` lists its options."""
