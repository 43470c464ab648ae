"""One module per command. Each imports its job when called, so that help is instant."""
