"""Missingness graphs (Mohan, Pearl and Tian, 2013)."""
