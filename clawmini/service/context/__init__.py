"""What is in the context: `/capture-request`, and the report on the request that it saves."""
