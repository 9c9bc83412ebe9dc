"""Holds for every test, and for the processes that they start."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
