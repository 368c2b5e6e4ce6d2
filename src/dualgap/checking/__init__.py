"""Holding answers against each other: the cross-check, its report, and audits of other models."""
