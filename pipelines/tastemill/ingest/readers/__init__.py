"""The formats of input files. `tables` chooses among them."""
