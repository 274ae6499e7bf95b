"""Cross-validated penalized linear models on data larger than memory."""
