"""Measures Stoker beside its peers. Run it as `./dev bench`."""
