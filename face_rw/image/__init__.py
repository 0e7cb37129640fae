"""Camera images to parts and landmarks: a learned prior, refined by random walks on a weighted graph."""
