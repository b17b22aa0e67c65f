//! Groups failures by their probable cause, so that one bug is one entry.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde_json::Value;

use super::Report;
use crate::terms::*;

/// Of the trials that a rule picks out, at least this share must fail for it to name a cause.
const LEAST_SHARE: f64 = 0.5;
/// The same for the rule that picks out every trial.
const LEAST_SHARE_OF_ALL: f64 = 0.9;

pub struct Cause<'a> {
    /// The plainest is first.
    pub trials: Vec<&'a TrialResult>,
    /// What they have in common, and how many such trials pass.
    pub shared: Option<String>,
}

/// A setting that is not the default: equal to a value, or at least a number.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Rule<'a> {
    All,
    AtLeast(&'a str, u64),
    Is(&'a str, String),
}

static DEFAULTS: LazyLock<HashMap<&str, Value>> = LazyLock::new(|| {
    let (defaults, length) = (Settings::default(), Settings::default().prompt_length);
    let own = Setting::ALL.iter().map(|setting| (setting.name, setting.get(&defaults)));
    own.chain([(Settings::TOKENS_PER_CALL, length.into())]).collect()
});

/// The rules that a trial is the least example of.
fn traits(trial: &TrialResult) -> Vec<Rule<'_>> {
    let per_call = trial.lengths.per_call.into();
    let given = trial.settings.iter().chain(&trial.fixed).map(|(name, value)| (&**name, value));
    let mut rules = vec![Rule::All];
    for (name, value) in given.chain([(Settings::TOKENS_PER_CALL, &per_call)]) {
        let default = DEFAULTS.get(name).unwrap_or(&Value::Null);
        if value.as_u64() > default.as_u64() {
            rules.extend(value.as_u64().map(|number| Rule::AtLeast(name, number)));
        } else if value != default {
            rules.push(Rule::Is(name, spell(value)));
        }
    }
    rules
}

impl Rule<'_> {
    fn is_implied_by(&self, other: &Rule) -> bool {
        match (self, other) {
            (Self::AtLeast(name, least), Rule::AtLeast(other, number)) => name == other && number >= least,
            _ => self == other,
        }
    }
}

/// How many of a set of trials have each trait.
#[derive(Default)]
struct Census<'a>(HashMap<Rule<'a>, usize>);

impl<'a> Census<'a> {
    fn of(trials: &[&'a TrialResult]) -> Self {
        let mut census = Self::default();
        trials.iter().flat_map(|trial| traits(trial)).for_each(|rule| *census.0.entry(rule).or_default() += 1);
        census
    }

    fn count(&self, rule: &Rule) -> usize {
        self.0.iter().filter(|(other, _)| rule.is_implied_by(other)).map(|(_, count)| count).sum()
    }
}

pub fn causes(report: &Report) -> Vec<Cause<'_>> {
    let mut alike = IndexMap::<_, Vec<&TrialResult>>::new();
    for trial in report.trials.iter().filter(|trial| trial.is_unexpected()) {
        let symptom = trial.verdict.failure.as_ref().map(Failure::gist).ok_or(&trial.verdict.reason);
        alike.entry((&trial.provider, &trial.machine, symptom)).or_default().push(trial);
    }
    let (mut causes, mut passes) = (Vec::new(), HashMap::new());
    for ((provider, machine, symptom), trials) in alike {
        // An error's words tell its cause. Wrong numbers all look alike, and only the settings tell them apart.
        if !symptom.is_ok_and(|(_, words)| words.is_empty()) {
            causes.push(Cause { trials, shared: None });
            continue;
        }
        let passes = passes.entry((provider, machine)).or_insert_with(|| {
            let own = report.trials.iter().filter(|trial| (&trial.provider, &trial.machine) == (provider, machine));
            Census::of(&Vec::from_iter(own.filter(|trial| trial.verdict.status == Status::Pass)))
        });
        causes.extend(split(trials, passes));
    }
    causes
        .iter_mut()
        .for_each(|cause| cause.trials.sort_by_cached_key(|trial| (traits(trial).len(), trial.lengths.prompt)));
    causes
}

/// Takes out the trials of the rule that best tells failures from passes, until no rule does. The rest go by case.
fn split<'a>(mut failures: Vec<&'a TrialResult>, passes: &Census) -> Vec<Cause<'a>> {
    const MOST_RULES: usize = 50;
    let mut causes = Vec::new();
    while causes.len() < MOST_RULES {
        let census = Census::of(&failures);
        let scored = BTreeSet::from_iter(census.0.keys()).into_iter().rev().filter_map(|rule| {
            let (failing, passing) = (census.count(rule), passes.count(rule));
            let share = failing as f64 / (failing + passing) as f64;
            let least = if *rule == Rule::All { LEAST_SHARE_OF_ALL } else { LEAST_SHARE };
            (failing > 1 && share >= least).then_some((failing as f64 * share, rule, passing))
        });
        let Some((_, rule, passing)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        let trials = failures.extract_if(.., |trial| traits(trial).iter().any(|own| rule.is_implied_by(own))).collect();
        let shared = match rule {
            Rule::All => format!("nothing but the provider, on which {passing} pass"),
            Rule::AtLeast(name, least) => format!("{name} >= {least}, with which {passing} pass"),
            Rule::Is(name, value) => format!("{name} = {value}, with which {passing} pass"),
        };
        causes.push(Cause { trials, shared: Some(shared) });
    }
    let mut by_case = IndexMap::<_, Vec<_>>::new();
    failures.into_iter().for_each(|trial| by_case.entry(&trial.case).or_default().push(trial));
    causes.into_iter().chain(by_case.into_values().map(|trials| Cause { trials, shared: None })).collect()
}
