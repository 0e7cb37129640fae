"""What every pipeline shares: faces, heads, the 68 points, the camera, and limits."""
