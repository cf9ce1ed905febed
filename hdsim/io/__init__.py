"""Reading and writing files, with limits on size and errors that name the place."""
