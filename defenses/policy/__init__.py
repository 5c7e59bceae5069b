"""The call policy: a file of labels, the monitor that enforces it, and the drafting of that file."""
