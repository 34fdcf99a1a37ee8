"""A node's keys, files and databases in one encrypted file, which restores to either kind of database."""
