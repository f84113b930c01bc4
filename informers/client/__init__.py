"""The HTTP client of the API server: requests, connections, decoding and dry runs."""
