"""What clinicians are shown: quality-of-life issues with their thresholds, and the reports that use them."""
