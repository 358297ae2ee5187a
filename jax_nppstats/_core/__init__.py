"""What every family of functions is built on."""
