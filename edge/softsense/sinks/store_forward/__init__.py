"""Store and forward keeps each estimate until a broker has confirmed it."""
