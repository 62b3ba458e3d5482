"""Support vector machines: one dual problem, and a solver for each kernel."""
