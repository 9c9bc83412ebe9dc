"""Language models in plait and its peers. `python -m bench.text --help` lists the options."""
