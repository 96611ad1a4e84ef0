"""Radio channels: from a place and a time to a gain, and from SINR to a rate."""
