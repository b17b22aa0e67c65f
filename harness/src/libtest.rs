//! Runs cases under `cargo test` and `cargo nextest run`.
//!
//! Give a test target `harness = false` and this body:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     epdiff::libtest::main("cases")
//! }
//! ```

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use libtest_mimic::{Arguments, Completion, Failed};

use crate::case::{Catalog, Request};
use crate::cli::describe_error;
use crate::provider::Provider;
use crate::report::{describe_failure, printable};
use crate::run::{self, Executor, References, Trial, trial_name};
use crate::terms::{Network, ProviderSpec, Status, Tier};

/// Runs the cases in `cases`, a file or a folder, as tests.
///
/// `EPDIFF_PROVIDERS` names the providers, which are then installed and must work. Without it,
/// every installed one is used and the others' trials are ignored. `EPDIFF_TIER=full` adds the full tier.
pub fn main(cases: impl AsRef<Path>) -> ExitCode {
    crate::provider::worker::serve_if_asked();
    let arguments = Arguments::from_args();
    run_tests(cases.as_ref(), &arguments).unwrap_or_else(|error| {
        eprintln!("{}", describe_error(&error));
        ExitCode::from(2)
    })
}

/// The labels of the providers that have had a trial judged.
type Judged = Arc<Mutex<HashSet<String>>>;

fn run_tests(cases: &Path, arguments: &Arguments) -> Result<ExitCode> {
    let (named, judged) = (run::named_specs(&[])?, Judged::default());
    let tests = tests(cases, arguments, &named, &judged)?;
    let is_whole = arguments.filter.is_none() && arguments.skip.is_empty() && !arguments.ignored && !arguments.bench;
    let named = named.iter().filter(|_| is_whole).map(|spec| &spec.label);
    for label in named.clone() {
        let runs =
            |test: &libtest_mimic::Trial| !test.has_ignored_flag() && test.name().ends_with(&format!("::{label}"));
        ensure!(tests.iter().any(runs), "{label} was named, but each of its trials would be ignored");
    }
    let conclusion = libtest_mimic::run(arguments, tests);
    let judged = judged.lock().unwrap_or_else(PoisonError::into_inner);
    for label in named.filter(|_| !arguments.list && !conclusion.has_failed()) {
        ensure!(judged.contains(label), "{label} was named, but compared nothing");
    }
    Ok(conclusion.exit_code())
}

fn tests(
    cases: &Path,
    arguments: &Arguments,
    named: &[ProviderSpec],
    judged: &Judged,
) -> Result<Vec<libtest_mimic::Trial>> {
    let tier = std::env::var("EPDIFF_TIER")
        .map_or(Ok(Tier::Quick), |tier| tier.parse())
        .map_err(|cause| anyhow!("EPDIFF_TIER: {cause}"))?;
    // nextest starts a process for each trial, which should read one case and probe one provider.
    let exact = arguments.filter.as_deref().filter(|_| arguments.exact);
    let network = Network::from_environment();
    let only = exact.and_then(|name| name.split("::").next()).map(String::from);
    let catalog = Catalog::load(
        &Request { paths: vec![cases.into()], only, network, ..Request::default() },
        &run::provider_names(),
    )?;

    let network = if named.is_empty() { Network::Offline } else { network };
    let specs = if named.is_empty() { run::default_specs() } else { named.into() };
    let executor = Arc::new(Executor::new(
        References::new(&[], None, network),
        arguments.test_threads.unwrap_or_else(run::default_jobs),
    ));

    let mut tests = Vec::new();
    for spec in specs.iter().filter(|spec| exact.is_none_or(|name| name.ends_with(&format!("::{}", spec.label)))) {
        let provider = match Provider::recall(spec, network).with_context(|| format!("{} cannot run", spec.label)) {
            Err(error) if !named.is_empty() => return Err(error),
            provider => provider.map(Arc::new).map_err(|error| format!("{error:#}")),
        };
        for case in catalog.cases.iter().filter(|case| case.providers.take(&spec.name)) {
            for (index, variant) in
                case.variants.iter().enumerate().filter(|(_, variant)| variant.settings.tier <= tier)
            {
                tests.push(match provider.clone() {
                    Ok(provider) => test(Trial::new(case, index, &provider, tier), executor.clone(), judged.clone()),
                    Err(reason) => {
                        libtest_mimic::Trial::ignorable_test(trial_name(case, variant, &spec.label), move || {
                            skip(&reason)
                        })
                        .with_ignored_flag(true)
                    }
                });
            }
        }
    }
    Ok(tests)
}

fn test(trial: Trial, executor: Arc<Executor>, judged: Judged) -> libtest_mimic::Trial {
    let foreseen_skip = trial.skip.is_some() || under_nextest() && !trial.refusals().is_empty();
    let test = libtest_mimic::Trial::ignorable_test(trial.name.clone(), move || {
        let result = executor.run(&trial).map_err(|error| describe_error(&error))?;
        if result.verdict.status != Status::Skipped {
            judged.lock().unwrap_or_else(PoisonError::into_inner).insert(result.provider.clone());
        }
        let reason = result.verdict.reason.as_deref().unwrap_or_default();
        match result.verdict.status {
            Status::Pass => Ok(Completion::Completed),
            Status::Known => Ok(Completion::ignored_with(printable(&format!("known failure: {reason}")))),
            Status::Skipped => skip(reason),
            Status::Fail | Status::Fixed => Err(describe_failure(&result).into()),
        }
    });
    test.with_ignored_flag(foreseen_skip)
}

/// nextest goes by the exit status, and would count a trial that is ignored once it runs as a pass.
fn under_nextest() -> bool {
    std::env::var_os("NEXTEST").is_some()
}

fn skip(reason: &str) -> Result<Completion, Failed> {
    let reason = printable(reason);
    if under_nextest() {
        Err(format!("nothing was compared: {reason}").into())
    } else {
        Ok(Completion::ignored_with(reason))
    }
}
