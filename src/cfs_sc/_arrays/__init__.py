"""Array utilities that every stage shares: codes, sparse matrices, moments, rankings and k-means."""
