"""What a sensor must know to look after itself: how its inputs and its error behave when all is well."""
