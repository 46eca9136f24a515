"""H0 and cosmology from a sample of lenses."""
