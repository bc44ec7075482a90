"""Accuracy, ranks, their intervals and their controls."""
