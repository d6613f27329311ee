"""The pytest fixtures that Rerail installs."""
