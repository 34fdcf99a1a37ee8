"""What the site knows about its patients, by pseudonym: facts, imported tables and consent."""
