"""What a review has yet to judge, and how far its labels can be trusted."""
