def double(number: int) -> int:
    """Double it."""
    return 2 * number
