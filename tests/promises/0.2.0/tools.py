notes = []


def double(number: int) -> int:
    """Double it."""
    return 2 * number


def add_note(text: str) -> int:
    """Add a note."""
    notes.append(text)
    return len(notes)
