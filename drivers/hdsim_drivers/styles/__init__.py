"""Styles: named traits, their perception programs, and mixes of them."""
