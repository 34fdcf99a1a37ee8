"""What every service needs, written once: settings, tokens, access, database, audit, health and metrics."""
