"""Times `plait serve` with several clients at once."""
