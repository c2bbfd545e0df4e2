"""What each page holds, and in what order."""
