//! The formats of a report.

use serde_json::{Value, json};

use crate::page::console_line;
use crate::support::{OLD_CPU, Project, WINDOWED};

const MARKUP: &str = "</script><img src=x onerror=alert(1)> ]]> | ``` \u{1b}[31m \u{0}";

/// Drives the report's page in a frame, as a reader would, and logs what it finds.
const READER: &str = r##"<iframe src="report.html" width="1200" height="800"></iframe><script>
const frame = document.querySelector("iframe");
frame.onload = async () => {
  const all = (selector) => [...frame.contentDocument.querySelectorAll(selector)];
  const follow = (selector) => new Promise((done) => (frame.contentWindow.addEventListener("hashchange", done), all(selector)[0].click()));
  await follow(".card a");
  const captions = all("figcaption").map((caption) => caption.textContent);
  const found = { captions, images: all("img").length, elements: all("*").length, text: all("#trial")[0].textContent.includes("<img src=x") };
  console.log(`FOUND ${JSON.stringify(found)}`);
};
</script>"##;

/// A real report, with markup wherever text comes from outside, and with its trials repeated.
fn hostile_report(copies: usize) -> Project {
    let project = Project::recorded(&format!("{WINDOWED}  block_size: [32, 64]\n  accuracy_level: [0, 4]"));
    let mut report = project.run(&["-p", OLD_CPU]).exits(1).json();
    report["providers"][0]["device"]["name"] = MARKUP.into();
    let trials = std::mem::take(report["trials"].as_array_mut().unwrap());
    for (copy, mut trial) in (0..copies).flat_map(|copy| trials.iter().map(move |trial| (copy, trial.clone()))) {
        trial["name"] = json!(trial["name"].as_str().unwrap().replace("::old", &format!(",seed={copy}::old")));
        (trial["texts"][0]["observed"], trial["log"]) = (MARKUP.into(), MARKUP.into());
        if trial["status"] == "fail" {
            trial["failure"]["message"] = MARKUP.into();
        }
        report["trials"].as_array_mut().unwrap().push(trial);
    }
    report["planned"] = json!(copies * trials.len());
    project.write("hostile/report.json", report.to_string());
    project
}

#[test]
fn text_from_outside_stays_text_in_the_terminal_markdown_and_junit() {
    let project = hostile_report(1);
    let terminal = project.epdiff(&["report", "hostile"]).exits(1).stdout;
    let [markdown, junit] = ["summary.md", "junit.xml"].map(|file| project.read(&format!("reports/merged/{file}")));
    assert!([&terminal, &markdown, &junit].iter().all(|text| !text.contains(['\u{1b}', '\u{0}'])));
    assert!(
        markdown.contains(r"\</script\>\<img src=x onerror=alert(1)\> \]\]\> \| \`\`\`")
            && markdown.contains("````text\n")
    );
    let junit = quick_junit::Report::deserialize_from_str(&junit).unwrap();
    assert_eq!((junit.tests, junit.failures), (12, 8));
}

#[test]
fn the_page_shows_every_view_of_20_000_trials_with_few_elements_and_no_markup_of_theirs() {
    let project = hostile_report(1667);
    project.epdiff(&["report", "hostile"]).exits(1);
    let line = console_line(
        &project.write("reports/merged/reader.html", READER).path("reports/merged"),
        "reader.html",
        &["FOUND"],
    );
    let found: Value = serde_json::from_str(&line["FOUND".len()..]).unwrap();
    let captions = [
        "Worst error by prompt length",
        "Worst error by block size and accuracy level",
        "Error of the logits by position",
        "Text and top tokens",
        "Where operators ran",
    ];
    assert_eq!((&found["captions"], &found["images"], &found["text"]), (&json!(captions), &json!(0), &json!(true)));
    assert!(found["elements"].as_u64() < Some(20_000), "{found}");
}

#[test]
fn one_bug_in_two_cases_is_one_entry_and_another_bug_is_another() {
    let project = Project::new();
    let base = "model: {fixture: llama}\nlayers: 1\n";
    project.write("cases/a.yaml", format!("{base}matrix: {{sliding_window: [none, 4, 8]}}"));
    project.write("cases/b.yaml", format!("{base}sliding_window: 6\nmatrix: {{precision: [f32, f16]}}"));
    project
        .write("cases/c.yaml", format!("{base}hidden_size: 512\nmatrix: {{block_size: [32, 256, 512], seed: [0, 1]}}"));
    project.epdiff(&["record"]).exits(0);
    let summary = project.epdiff(&["run", "-p", OLD_CPU]).exits(1).stdout;
    let shared: Vec<&str> = summary.lines().filter(|line| line.contains(" share ")).map(str::trim).collect();
    assert_eq!(
        shared,
        [
            "4 failures share sliding_window >= 4, with which 0 pass",
            "2 failures share block_size >= 512, with which 0 pass"
        ]
    );
    assert_eq!(summary.matches("FAIL").count(), 2);
}

#[test]
fn repeat_gives_a_table_of_speeds() {
    let project = Project::recorded(WINDOWED);
    let summary = project.epdiff(&["run", "-p", "cpu", "--repeat", "3"]).exits(0).stdout;
    let row = summary.lines().find(|line| line.starts_with("t::prompt_length=12")).unwrap();
    assert_eq!(
        row.split_whitespace().filter(|speed| speed.parse::<u32>().is_ok_and(|speed| speed > 0)).count(),
        2,
        "{row}"
    );
    assert!(project.read("reports/latest/report.json").contains("\"repeats\":3"));
}
