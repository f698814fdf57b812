"""The fit, subjects, forecasts and files."""
