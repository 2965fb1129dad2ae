//! Every `LOCKSTEP_*` variable that the runtime reads, declared once.
