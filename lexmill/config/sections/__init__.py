"""One class for each section of the settings."""
