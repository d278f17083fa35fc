"""This package simulates data for the demo and for the manual's examples."""
