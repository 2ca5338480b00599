"""One module or program for each rival."""
