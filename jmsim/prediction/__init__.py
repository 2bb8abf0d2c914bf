"""What a fitted model says about subjects, given their history."""
