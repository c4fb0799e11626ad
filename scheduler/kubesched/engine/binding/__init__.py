"""From a chosen node to a bound pod."""
