"""The forecasters, with their time grid, features, readouts and intervals."""
