"""Light profiles and pixelated sources, with their priors."""
