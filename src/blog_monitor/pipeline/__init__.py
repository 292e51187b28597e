"""The stages of a check. Each reads its input from the store and writes its result there."""
