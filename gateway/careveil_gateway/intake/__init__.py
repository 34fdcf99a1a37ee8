"""The format-neutral middle: whatever a reader yields becomes facts about pseudonyms here."""
