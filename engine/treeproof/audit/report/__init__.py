"""What an audit says and writes."""
