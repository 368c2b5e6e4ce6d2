"""Data files, model files and scaling ranges."""
