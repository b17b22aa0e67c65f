//! A job summary in Markdown, and the pieces that keep other people's text plain in it.

use std::path::Path;

use super::{Cause, Report, printable, sections};

/// GitHub drops a summary of over 1 MiB.
const MOST_ROWS: usize = 200;
const MOST_CAUSES: usize = 50;
const LONGEST_LINE: usize = 1000;

/// One line that renders as it is written: no markup, link or mention.
pub fn escape(text: &str) -> String {
    let (text, mut escaped) = (printable(text), String::new());
    for (at, c) in text.char_indices() {
        let is_inside_a_word =
            || text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
        if "\\`*[]<>|&#~$!@".contains(c) || c == '_' && !is_inside_a_word() {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// A block whose fence is longer than any inside it.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}{fence}\n", text.lines().map(|line| printable(line) + "\n").collect::<String>())
}

/// The first row is the header.
pub fn table(rows: &[Vec<String>]) -> String {
    let Some((header, body)) = rows.split_first() else { return String::new() };
    let line =
        |row: &Vec<String>| format!("| {} |\n", row.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "));
    let more = if body.len() > MOST_ROWS { format!("\nand {} more\n", body.len() - MOST_ROWS) } else { String::new() };
    format!(
        "{}{}|\n{}{more}",
        line(header),
        "|---".repeat(header.len()),
        body.iter().take(MOST_ROWS).map(line).collect::<String>()
    )
}

pub(super) fn render(report: &Report, causes: &[Cause], folder: &Path) -> String {
    let block = |lines: &[String]| {
        fenced("text", &String::from_iter(lines.iter().take(MOST_ROWS).map(|line| format!("{line:.LONGEST_LINE$}\n"))))
    };
    let mut parts = vec![format!("## epdiff: {}\n", escape(&sections::last_line(report, |_, text| text)))];
    parts.extend(sections::gaps(report).iter().map(|gap| format!("**Missing:** {}\n", escape(gap))));
    parts.extend(report.changes.iter().map(|changes| block(&changes.lines())));
    parts.push(table(&sections::grid(report, |_, text| text)));
    for cause in causes.iter().take(MOST_CAUSES) {
        let (name, details) = sections::cause(report, cause, folder);
        parts.push(format!(
            "### {} {}\n\n{}",
            cause.trials[0].verdict.status.to_string().to_uppercase(),
            escape(&name),
            block(&details)
        ));
    }
    parts.extend((causes.len() > MOST_CAUSES).then(|| format!("and {} more causes\n", causes.len() - MOST_CAUSES)));
    parts.push(table(&sections::speeds(report)));
    parts.extend(Some(sections::notes(report)).filter(|notes| !notes.is_empty()).map(|notes| block(&notes)));
    parts.push(table(&[vec![vec!["provider".into(), "ran as".into()]], sections::providers(report)].concat()));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        assert_eq!(escape("a|b\n<img> [x](y)"), r"a\|b\\n\<img\> \[x\](y)");
        assert_eq!(fenced("text", "a\n````\nb"), "`````text\na\n````\nb\n`````\n");
    }
}
