//! A conformance harness for LLM inference: YAML cases run on every execution provider and are
//! judged against CPU snapshots.
//!
//! The supported entry point for other crates is [`libtest::main`]. The other modules are public
//! for epdiff's own tests and benchmarks, and change freely.
//!
//! Data moves one way: each module imports only from those above it.

#[doc(hidden)]
pub mod files;

#[doc(hidden)]
pub mod cache;

#[doc(hidden)]
pub mod terms;

#[doc(hidden)]
pub mod model;

#[doc(hidden)]
pub mod digest;

#[doc(hidden)]
pub mod bundle;

#[doc(hidden)]
pub mod case;

#[doc(hidden)]
pub mod provider;

#[doc(hidden)]
pub mod snapshot;

#[doc(hidden)]
pub mod verdict;

#[doc(hidden)]
pub mod run;

#[doc(hidden)]
pub mod report;

#[doc(hidden)]
pub mod diagnose;

#[doc(hidden)]
pub mod cli;

pub mod libtest;
