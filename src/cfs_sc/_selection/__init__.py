"""The objective, the greedy search and the gates. Importing this package does not import torch."""
