"""Model comparison and trial planning."""
