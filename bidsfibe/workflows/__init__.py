"""The participant level, the group level and the demo, step by step."""
