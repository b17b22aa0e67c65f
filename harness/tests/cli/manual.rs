//! The commands in the manual. A page's `sh` blocks run in order in an empty folder, and a comment says where
//! the exit status is not 0. Blocks marked `sh example` need what a test has not, and are only parsed.

use clap::Parser;

use crate::support::{Project, checkout};

fn pages() -> Vec<(String, String)> {
    let files = epdiff::files::walk(checkout("docs").as_ref(), |name| name != "example").unwrap();
    let pages =
        files.into_iter().chain([checkout("README.md").into()]).filter(|path| path.extension().unwrap() == "md");
    pages
        .map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap().replace("\r\n", "\n")))
        .collect()
}

/// The words of each epdiff command in blocks that open with `fence`, and its exit status.
fn commands(page: &str, fence: &str) -> Vec<(Vec<String>, i32)> {
    let blocks = page.split(fence).skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines =
        blocks.flat_map(str::lines).flat_map(|line| line.split(" && ")).filter(|line| line.starts_with("epdiff "));
    let parse = |line: &str| {
        let status = line.split_once("exits ").map_or(0, |(_, rest)| rest[..1].parse().unwrap());
        (shlex::split(line.split(" > ").next().unwrap()).unwrap(), status)
    };
    lines.map(parse).collect()
}

#[test]
fn every_example_is_a_valid_command() {
    for (path, page) in pages() {
        for (words, _) in commands(&page, "```sh example\n") {
            assert!(epdiff::cli::Cli::try_parse_from(&words).is_ok(), "{path}: {words:?}");
        }
    }
}

#[test]
fn every_other_command_runs_as_its_page_says() {
    let mut ran = 0;
    for (_, page) in pages() {
        let project = Project::new();
        for (words, status) in commands(&page, "```sh\n") {
            project.epdiff(&Vec::from_iter(words[1..].iter().map(String::as_str))).exits(status);
            ran += 1;
        }
    }
    assert!(ran > 15);
}

#[test]
fn clearing_the_cache_leaves_what_is_not_epdiffs() {
    let project = Project::new();
    project.write("cache/theirs.txt", "kept").write("cache/references/old.json", "{}");
    crate::support::Ran::of(project.command(&["cache", "clear"]).env("EPDIFF_CACHE", project.path("cache"))).exits(0);
    assert!(project.path("cache/theirs.txt").exists() && !project.path("cache/references").exists());
}
