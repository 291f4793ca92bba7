"""What the audit notebook of version 0.1.0 imports."""
