"""From an AnnData and the user's arguments to a checked request for the engine."""
