"""The parts of the `plait` command that need Python's libraries. The native program does the rest."""
