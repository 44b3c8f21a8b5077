"""Diagnoses and knowledge as people and programs read them."""
