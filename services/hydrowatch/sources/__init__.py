"""Where packets come from: files, a watched folder and SeedLink."""
