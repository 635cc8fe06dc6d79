"""Drawings of recordings."""
