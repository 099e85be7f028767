"""The adaptive time-delay neural network."""
