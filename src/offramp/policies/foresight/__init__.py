"""foresight: prices what each option costs the fleet, and keeps up as the world changes."""
