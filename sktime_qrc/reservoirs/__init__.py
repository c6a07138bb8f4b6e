"""Reservoirs as scikit-learn transformers, and their sktime adapter."""
