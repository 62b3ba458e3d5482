"""Logistic regression with any mix of L1 and L2 penalties."""
