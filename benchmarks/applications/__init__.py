"""Three whole programs, each written with acl and with the usual tools. `__main__` times them from a cold start."""
