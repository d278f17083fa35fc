"""The incidents service compares the hydrophones of a site, and gathers their alerts into incidents."""
