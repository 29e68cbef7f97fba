"""From sampled counts to comparable values: count recovery, depth matching, embedding, states and ambient RNA."""
