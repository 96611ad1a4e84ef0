"""Who is where, when, and which roadside unit covers them."""
