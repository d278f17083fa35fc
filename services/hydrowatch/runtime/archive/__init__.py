"""The archive runner, which takes recordings from files through the services."""
