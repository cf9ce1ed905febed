"""Drivers beside real people: fitting a population to recordings, and measuring how alike the two are."""
