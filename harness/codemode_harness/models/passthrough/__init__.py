"""An outside agent's requests in Messages and Responses: how they are read, and passed on as they are."""
