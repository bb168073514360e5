"""What the engine relies on in each role, as test classes to inherit from."""
