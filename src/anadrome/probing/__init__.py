"""Probes of relational structure, and their controls."""
