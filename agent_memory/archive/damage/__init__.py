"""Damaged databases: finding the damage, salvaging what is readable, and naming what is lost."""
