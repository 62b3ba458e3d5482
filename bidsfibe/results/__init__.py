"""What an analysis found: its records, their files, and the verdict."""
