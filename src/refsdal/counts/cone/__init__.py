"""A simulated light cone of haloes and their galaxies, with the convergence and shear that they cause."""
