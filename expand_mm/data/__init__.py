"""Reading the annotations that users really have, for the stock dataset classes, and checking them."""
