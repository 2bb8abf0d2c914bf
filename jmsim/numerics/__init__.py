"""Derivatives, quadrature, Newton's method and roots. Knows no statistics."""
