//! The command line: a thin front over `run` and `snapshot`.

mod check;
mod flags;
mod models;
mod providers;
mod record;
mod run;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::case::Mistakes;
use crate::report::printable;

/// Finds out whether an execution provider computes a language model correctly.
#[derive(Parser)]
#[command(
    name = "epdiff",
    version,
    after_help = "Exit status: 0 all is as expected; 1 a trial failed or a known failure is fixed; 2 bad usage, input or set-up."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs cases on providers and judges them against their snapshots.
    Run(run::Run),
    /// Computes the CPU references that cases are judged against.
    Record(record::Record),
    /// Checks your own model on every provider, with no case file.
    Check(check::Check),
    /// Shows what can run here, and for the rest why not.
    Providers(providers::Providers),
    /// Fetches runtimes into the cache.
    Install(providers::Install),
    /// Writes a fixture as an ONNX Runtime GenAI folder, to run it with other tools.
    Fixture(models::Fixture),
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    AsExpected = 0,
    Failed = 1,
    BadSetUp = 2,
}

pub fn main() -> ExitCode {
    crate::provider::worker::serve_if_asked();
    let outcome = match Cli::parse().command {
        Command::Run(command) => command.execute(),
        Command::Record(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Providers(command) => command.execute(),
        Command::Install(command) => command.execute(),
        Command::Fixture(command) => command.execute(),
    };
    let exit = outcome.unwrap_or_else(|error| {
        eprintln!("{}", describe_error(&error));
        Exit::BadSetUp
    });
    ExitCode::from(exit as u8)
}

pub(crate) fn describe_error(error: &anyhow::Error) -> String {
    let text = if error.is::<Mistakes>() { error.to_string() } else { format!("error: {error:#}") };
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// A reader that has gone away, such as `head`, does not change the exit status.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"));
    Ok(())
}
