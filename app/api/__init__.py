"""Routes, authentication and problem replies."""
