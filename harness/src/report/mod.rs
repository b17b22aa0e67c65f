//! Every output is made from the one stream of events, through [`Report`]. Nothing here judges.

mod causes;
mod changes;
mod html;
mod junit;
mod live;
pub mod markdown;
mod merge;
mod sections;
mod spool;
mod summary;
mod terminal;

pub use causes::{Cause, causes};
pub use changes::Changes;
pub use live::Live;
pub use merge::{find, merge};
pub use sections::{ONLY_CPU, describe_failure, printable};
pub use summary::{Report, Tally};
pub use terminal::{render, table};

use std::path::Path;

use anyhow::Result;

use crate::files;
use crate::terms::command_line;

pub const DEFAULT_FOLDER: &str = "reports/latest";
const PAGES: [&str; 3] = ["report.html", "junit.xml", "summary.md"];

/// Writes the report in each of its formats.
pub fn write(report: &Report, folder: &Path) -> Result<()> {
    report.save(folder)?;
    let causes = causes(report);
    let [page, junit, summary] = PAGES.map(|name| folder.join(name));
    files::write(&page, html::render(report, &causes, folder)?)?;
    files::write(&junit, junit::render(report)?)?;
    files::write(&summary, markdown::render(report, &causes, folder))
}

/// An epdiff command that reads the report in `folder`.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>, folder: &'a Path) -> String {
    let flag = folder.to_str().filter(|_| folder != Path::new(DEFAULT_FOLDER)).map(|folder| ["--report-dir", folder]);
    command_line(["epdiff"].into_iter().chain(words).chain(flag.into_iter().flatten()))
}
