"""The adaptive time-delay neural network (ATNN), in which every connection learns a delay beside its weight."""
