"""Training plain against expanded configs over paired seeds."""
