"""Visibilities: readers, noise and their reduction."""
