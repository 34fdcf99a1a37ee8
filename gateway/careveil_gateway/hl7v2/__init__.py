"""HL7 version 2: results, patient administration and merges, from files, HTTP and MLLP."""
