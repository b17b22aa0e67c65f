//! JUnit XML: a suite for each provider. A known failure is a skip there, since it is no pass.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, describe_failure, printable, sections};
use crate::terms::{Status, TrialResult};

pub fn render(report: &Report) -> Result<String> {
    let mut junit = quick_junit::Report::new("epdiff");
    for info in &report.roster.providers {
        let mut suite = TestSuite::new(printable(&report.on_machine(&info.label, &info.machine)));
        suite.add_properties([("version", &*info.version), ("device", &info.device.name), ("machine", &info.machine)]);
        suite.add_test_cases(report.trials.iter().filter(|trial| trial.ran_on(info)).map(test_case));
        junit.add_test_suite(suite);
    }
    // A reader of this file alone must not take a part of a run for a green one.
    let lack = report.lack_of_comparison().filter(|_| report.complete);
    for gap in sections::gaps(report).into_iter().chain(lack.as_deref().map(printable)) {
        let mut suite = TestSuite::new("epdiff");
        suite.add_test_case(TestCase::new(gap, TestCaseStatus::non_success(NonSuccessKind::Error)));
        junit.add_test_suite(suite);
    }
    Ok(junit.to_string()?)
}

fn test_case(trial: &TrialResult) -> TestCase {
    let verdict = &trial.verdict;
    let mut status = match verdict.status {
        _ if trial.is_unexpected() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Known | Status::Skipped => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    if trial.is_unexpected() {
        let details = describe_failure(trial);
        status.set_type(verdict.kind().map_or("fixed".into(), |kind| kind.to_string()));
        status.set_message(details.lines().next().unwrap_or_default()).set_description(&*details);
    } else if let Some(reason) = &verdict.reason {
        status.set_message(printable(&format!("{}: {reason}", verdict.status)));
    }
    let mut case = TestCase::new(printable(&trial.name), status);
    let seconds = trial.timing.map_or(0.0, |timing| timing.seconds());
    case.set_classname(printable(&trial.case)).set_time(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    if !trial.log.is_empty() {
        case.set_system_err(trial.log.lines().map(printable).collect::<Vec<_>>().join("\n"));
    }
    case
}
