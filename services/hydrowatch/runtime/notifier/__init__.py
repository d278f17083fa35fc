"""Tells people of incidents, faulty feeds and a stalled pipeline, by e-mail, chat or webhook."""
