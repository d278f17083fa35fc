"""Reads levels that were computed elsewhere, from tables and from NetCDF files."""
