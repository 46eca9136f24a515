"""Images: readers, noise and the instrument's response."""
