"""Depth images and clouds to the nose tip and the inner eye corners, by curvature and local shape maps."""
