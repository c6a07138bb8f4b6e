"""Trained circuits: the Fourier model and the perceptron."""
