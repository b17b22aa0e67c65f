//! The command line: a thin front over `run`, `report` and `diagnose`.

mod check;
mod diagnose;
mod flags;
mod housekeeping;
mod models;
mod providers;
mod record;
mod report;
mod run;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};

use crate::case::Mistakes;
use crate::report::{printable, table};

/// Finds out whether an execution provider computes a language model correctly.
#[derive(Parser)]
#[command(
    name = "epdiff",
    version,
    after_help = "Exit status: 0 all is as expected; 1 a trial failed or a known failure is fixed; 2 bad usage, input or set-up."
)]
pub struct Cli {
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
    /// Shrinks a failed trial, and names the settings and the operator at fault.
    Explain(diagnose::Explain),
    /// Finds the release or the build at which a trial's verdict changes.
    Bisect(diagnose::Bisect),
    /// Packs a failed trial as a small reproduction for a bug report.
    Bundle(diagnose::Bundle),
    /// Runs a bundle. The exit status is 1 if its fault shows.
    Replay(diagnose::Replay),
    /// Merges the reports of shards and machines, and compares with an earlier one.
    Report(report::Merge),
    /// Drafts known-failure entries from a run, or prunes stale ones.
    Known(report::Known),
    /// Writes a starter case.
    Init(housekeeping::Init),
    /// Prints the JSON Schema of case files, for editors.
    Schema,
    /// Shows what the cache holds, or clears it.
    Cache(housekeeping::Cache),
    /// Prints a shell's completion script.
    Completions { shell: clap_complete::Shell },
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
    let cli = Cli::try_parse().unwrap_or_else(|mistake| {
        if mistake.use_stderr() {
            run::supersede_mistyped_shard(&Vec::from_iter(std::env::args_os()));
        }
        mistake.exit()
    });
    let outcome = match cli.command {
        Command::Run(command) => command.execute(),
        Command::Record(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Providers(command) => command.execute(),
        Command::Install(command) => command.execute(),
        Command::Explain(command) => command.execute(),
        Command::Bisect(command) => command.execute(),
        Command::Bundle(command) => command.execute(),
        Command::Replay(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Known(command) => command.execute(),
        Command::Init(command) => command.execute(),
        Command::Schema => print_json(&crate::case::schema()).map(|()| Exit::AsExpected),
        Command::Cache(command) => command.execute(),
        Command::Completions { shell } => housekeeping::print_completions(shell),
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

fn print_rows<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    print(&table(&Vec::from_iter(rows.into_iter().map(|row| row.map(|cell| printable(&cell)).into()))));
}

fn spinner() -> Result<ProgressBar> {
    let progress =
        ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?);
    progress.enable_steady_tick(std::time::Duration::from_millis(250));
    Ok(progress)
}
