"""Edits, editors and the trials that score them."""
