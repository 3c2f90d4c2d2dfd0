"""The web console: pages rendered on the server, from the use cases that the API calls."""
