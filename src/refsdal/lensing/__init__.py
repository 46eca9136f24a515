"""Mass profiles, ray tracing, images, arrival times and distances: pure functions."""
