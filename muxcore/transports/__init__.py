"""How a request gets to where it is performed: on this machine, through ssh, or on a fleet."""
