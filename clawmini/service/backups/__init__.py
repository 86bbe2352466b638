"""Making, checking and restoring backups. docs/backup.md gives the format."""
