"""Reading and writing the file formats that several kinds of data share."""
