"""The grammar of formulas and expressions. No text that a user writes reaches Python."""
