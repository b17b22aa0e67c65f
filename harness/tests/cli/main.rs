//! The `epdiff` command as users run it, on the real runtimes. `scripts/test` installs those.

mod cases;
mod check;
mod exports;
mod genai;
mod llama;
mod options;
mod providers;
mod running;
mod snapshots;
mod support;
mod test_data;
mod web;
