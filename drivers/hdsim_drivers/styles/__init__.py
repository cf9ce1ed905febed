"""Driving styles: named traits such as drunk or aggressive, their perception programs, and mixes of them."""
