"""One function per user operation. Every interface calls these."""
