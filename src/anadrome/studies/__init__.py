"""Audits, and grids of training runs with an audit each."""
