"""What is live for each product: a model version and a policy version."""
