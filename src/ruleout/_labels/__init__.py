"""The one label form, its constructors, and simulation."""
