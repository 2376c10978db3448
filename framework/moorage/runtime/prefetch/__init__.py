"""What plugins await for pending pods before their cycles."""
