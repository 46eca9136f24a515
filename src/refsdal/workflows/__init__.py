"""What is done with a model: starting values, fits and simulations."""
