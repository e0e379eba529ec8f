"""From a table to what a classifier takes: features, labels and groups, and warnings on them."""
