"""Learn from more rows than memory holds, and from rows that arrive bit by bit."""
