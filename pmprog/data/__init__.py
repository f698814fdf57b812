"""Reading, validating and scaling visits."""
