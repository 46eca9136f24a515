"""Galaxy counts along the line of sight, and the external convergence that they imply."""
