"""Training of neural networks with Lightning: the loop, the samplers and device selection."""
