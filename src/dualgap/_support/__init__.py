"""Plumbing that knows nothing of SVMs: arrays, input checks, threads, files and compilation."""
