"""Training a student against a frozen teacher."""
