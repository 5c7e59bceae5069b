"""Further scenarios for SEMA, and the scripted agent of one of them."""
