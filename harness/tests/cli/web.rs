//! The browser providers.
