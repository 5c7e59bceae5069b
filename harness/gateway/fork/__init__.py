"""`isolation: fork`: a new process for each episode, forked from a parent that has imported the server's libraries."""
