"""From a primal's risk to its dual, and to the points that the proof then checks."""
