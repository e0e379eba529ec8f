"""Which questions to put to a person."""
