"""The primitives that exist once per device."""
