//! Framing and messages.
