"""Models made of one or more machines: training, decoding and probabilities."""
