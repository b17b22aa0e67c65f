//! The `epdiff` command as users run it, on the real runtimes. `scripts/test` installs those.

mod bundles;
mod cases;
mod check;
mod checkpoints;
mod explaining;
mod exports;
mod genai;
mod llama;
mod manual;
mod mishaps;
mod nightly;
mod options;
mod page;
mod providers;
mod reports;
mod running;
mod snapshots;
mod support;
mod test_data;
mod web;
