//! The `epdiff` command as users run it, on the real runtimes. `scripts/test` installs those.

mod llama;
mod support;
mod web;
