"""Match the rows of several tables by participant and session."""
