"""A local page on which a person answers yes/no questions."""
