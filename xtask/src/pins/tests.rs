//! Pins, against folders and a server on loopback.
