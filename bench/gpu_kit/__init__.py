"""Tests and times the GPU backend on a machine that has PyTorch, but no network and no compiler."""
