"""Runs the drivers in turns, and judges their figures against kring's targets."""
