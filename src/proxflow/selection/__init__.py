"""The lambda path, its cross-validation, and the choice of a final model."""
