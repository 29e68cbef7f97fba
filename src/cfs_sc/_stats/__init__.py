"""Pseudobulks, the linear model on them, programs and the permutation test."""
