"""The MLflow model registry. Serving never needs it."""
