"""Exact first and second derivatives of formulas written in ordinary arithmetic."""
