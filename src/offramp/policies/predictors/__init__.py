"""The first paper's family: predict each option's success and delay, then choose."""
