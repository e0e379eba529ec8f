"""What each mode asks next. Nothing here is slow: training happens elsewhere."""
