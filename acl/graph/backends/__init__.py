"""Each back end binds a schedule to sizes, and runs it on its device."""
