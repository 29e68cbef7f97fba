"""From a matrix of any size and storage to a normalised sample of its cells."""
