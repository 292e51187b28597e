"""The web page of `serve`: posts, feeds and status, rendered on the server over services/."""
