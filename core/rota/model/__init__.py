"""The values that the engine, its plugins and the apps exchange."""
