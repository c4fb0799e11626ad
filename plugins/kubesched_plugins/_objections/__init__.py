"""The messages and remedies that plugins give `explain`. The rules themselves stay with the plugins."""
