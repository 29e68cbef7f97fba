"""The trained model that reads an assay. It needs no torch."""
