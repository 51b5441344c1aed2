"""Looking at a lake and looking after it: status, export, verify and clean."""
