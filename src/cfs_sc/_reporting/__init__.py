"""The tables that are stored with a panel: effects, states, reasons and backups."""
